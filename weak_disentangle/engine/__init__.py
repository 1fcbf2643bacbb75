"""Scans steps, vmaps members, pmaps devices and saves. It knows nothing of GANs."""
