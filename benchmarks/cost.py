"""The arithmetic and the bytes of the paper's step, as the compiler of this machine counts them.

    python benchmarks/cost.py

A change that speeds a CPU up must not add to the bytes in bfloat16, which bound an accelerator.
"""

import jax

import weak_disentangle as wd
from weak_disentangle.engine.program import state_template
from weak_disentangle.training.job import Job


def main() -> None:
    print("| Precision | GFLOP | GB moved, as traced | GB moved, once fused |")
    print("|---" * 4 + "|")
    for precision in ("bfloat16", "float32"):
        fields = {"preset": "standard", "precision": precision}
        job = Job.prepare(wd.load_config("share:factor=3", fields))
        member, feed = job.members[0], job.feed
        arguments = state_template(member), feed.lane(member), feed.shared, 0, None
        lowered = feed.program(member.shape).step.lower(*arguments)
        traced, fused = lowered.cost_analysis(), lowered.compile().cost_analysis()
        figures = traced["flops"], traced["bytes accessed"], fused["bytes accessed"]
        print(f"| {precision} |", *(f"{figure / 1e9:.1f} |" for figure in figures), flush=True)
    print(f"\nJAX {jax.__version__}, compiled for {jax.default_backend()}.")


if __name__ == "__main__":
    main()
