"""The small scenes whose saved models every later release must open, and the script that saves them.

    python tests/saved_models.py            lists what `results/model_types.py` lacks, or no longer needs
    python tests/saved_models.py --write    saves the models of the current format version, once

A file that has been released is never written again.
"""

import re
import sys
from dataclasses import fields, is_dataclass
from pathlib import Path

import numpy as np
from landscape import landscape, with_noise

import clearcube
from clearcube.results.model_file import VERSION
from clearcube.results.model_types import TYPES

FOLDER = Path(__file__).with_name("results") / "models"


def scene(name, seed=1):
    """The clean values and the noisy ones. Each seed draws other noise."""
    clean = landscape(48, 40, 3 if name == "picture" else 24, materials=3)
    noisy = with_noise(clean, seed=seed)
    if name == "faults":
        rng = np.random.default_rng(seed)
        noisy[..., ::4] += rng.normal(0, 0.05, noisy[0, :, ::4].shape)
        noisy[rng.random(noisy.shape) < 0.01] = 1
    return clean, noisy


def fitted():
    """A model of each kind, by name."""
    models = {name: clearcube.fit(scene(name)[1]) for name in ("cube", "faults", "picture")}
    return models | {name: clearcube.fit(scene(name)[1], method=name) for name in ("mgmm", "ggmm")}


def classes_in(value):
    """The package's classes within a model, named as in `TYPES`."""
    kind = type(value)
    own = {f"{kind.__module__}:{kind.__qualname__}".removeprefix("clearcube.")}
    if is_dataclass(value):
        value = [getattr(value, field.name) for field in fields(value)]
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ()
    return set().union(own if kind.__module__.startswith("clearcube") else (), *map(classes_in, parts))


if __name__ == "__main__":
    models = fitted()
    found = classes_in([model.model.frozen() for model in models.values()])
    for name in sorted(found - set(TYPES.values())):
        module, kind = name.removeprefix("methods.").split(":")
        print(f'    "{module.split(".")[0]}.{re.sub("(?<=.)(?=[A-Z])", "_", kind).lower()}": "{name}",')
    print("Not in these models:", *sorted(set(TYPES.values()) - found))
    if "--write" in sys.argv:
        FOLDER.mkdir(exist_ok=True)
        for name, model in models.items():
            model.save(FOLDER / f"{name}_{VERSION}.npz")
