"""The works that the methods cite, in the text and as BibTeX."""

from typing import NamedTuple

from weak_disentangle import __version__


class Work(NamedTuple):
    cited: str  # As the text names it.
    kind: str
    fields: dict[str, str]


WORKS = {
    "weak_disentangle": Work(
        "weak_disentangle",
        "misc",
        {"title": r"weak\_disentangle", "note": f"Python package, version {__version__}"},
    ),
    "shu2020weakly": Work(
        "Shu et al., 2020",
        "inproceedings",
        {
            "author": "Shu, Rui and Chen, Yining and Kumar, Abhishek and Ermon, Stefano and "
            "Poole, Ben",
            "title": "Weakly Supervised Disentanglement with Guarantees",
            "booktitle": "International Conference on Learning Representations",
            "year": "2020",
        },
    ),
    "oquab2023dinov2": Work(
        "Oquab et al., 2023",
        "article",
        {
            "author": r"Oquab, Maxime and Darcet, Timoth{\'e}e and Moutakanni, Theo and others",
            "title": "{DINOv2}: Learning Robust Visual Features without Supervision",
            "journal": "arXiv:2304.07193",
            "year": "2023",
        },
    ),
    "tschannen2025siglip": Work(
        "Tschannen et al., 2025",
        "article",
        {
            "author": "Tschannen, Michael and Gritsenko, Alexey and Wang, Xiao and others",
            "title": "{SigLIP} 2: Multilingual Vision-Language Encoders with Improved Semantic "
            "Understanding, Localization, and Dense Features",
            "journal": "arXiv:2502.14786",
            "year": "2025",
        },
    ),
    "chu2005preference": Work(
        "Chu and Ghahramani, 2005",
        "inproceedings",
        {
            "author": "Chu, Wei and Ghahramani, Zoubin",
            "title": "Preference Learning with {Gaussian} Processes",
            "booktitle": "Proceedings of the 22nd International Conference on Machine Learning",
            "pages": "137--144",
            "year": "2005",
            "doi": "10.1145/1102351.1102369",
        },
    ),
    "hayes2007answering": Work(
        "Hayes and Krippendorff, 2007",
        "article",
        {
            "author": "Hayes, Andrew F. and Krippendorff, Klaus",
            "title": "Answering the Call for a Standard Reliability Measure for Coding Data",
            "journal": "Communication Methods and Measures",
            "volume": "1",
            "number": "1",
            "pages": "77--89",
            "year": "2007",
            "doi": "10.1080/19312450709336664",
        },
    ),
    "aronow2015cluster": Work(
        "Aronow et al., 2015",
        "article",
        {
            "author": "Aronow, Peter M. and Samii, Cyrus and Assenova, Valentina A.",
            "title": "Cluster-Robust Variance Estimation for Dyadic Data",
            "journal": "Political Analysis",
            "volume": "23",
            "number": "4",
            "pages": "564--577",
            "year": "2015",
            "doi": "10.1093/pan/mpv018",
        },
    ),
    "angelopoulos2023prediction": Work(
        "Angelopoulos et al., 2023",
        "article",
        {
            "author": "Angelopoulos, Anastasios N. and Bates, Stephen and Fannjiang, Clara and "
            "Jordan, Michael I. and Zrnic, Tijana",
            "title": "Prediction-Powered Inference",
            "journal": "Science",
            "volume": "382",
            "number": "6671",
            "pages": "669--674",
            "year": "2023",
            "doi": "10.1126/science.adi6000",
        },
    ),
}


def cite(key: str) -> str:
    return WORKS[key].cited


def bibtex(text: str) -> str:
    """An entry for each work that `text` cites."""
    entries = []
    for key, (cited, kind, fields) in WORKS.items():
        if cited in text:
            lines = [f"  {name} = {{{value}}}" for name, value in fields.items()]
            entries.append(f"@{kind}{{{key},\n" + ",\n".join(lines) + "\n}\n")
    return "\n".join(entries)
