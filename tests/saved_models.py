"""The small scenes whose saved models every later release must open, and the script that saves them.

`python tests/saved_models.py` writes the files of the current format version, once `results/model_types.py`
lists exactly the classes in them. A file that has been released is never written again, and its scene never
changes: a new tag gets a new kind here, and the script then adds only that.
"""

import json
from dataclasses import fields, is_dataclass
from pathlib import Path

import numpy as np
from scipy import ndimage

import clearcube
from clearcube.results.model_file import VERSION
from clearcube.results.model_types import TYPES

FOLDER = Path(__file__).with_name("results") / "models"
# The bands of each kind's scene, and its method.
KINDS = {
    "cube": (24, "auto"),
    "picture": (3, "auto"),
    "blank": (24, "auto"),
    "mgmm": (24, "mgmm"),
    "ggmm": (24, "ggmm"),
}


def scene(name, seed=1):
    """The clean values and the noisy ones. Each seed draws other noise."""
    # NumPy promises never to change the streams of `RandomState`.
    fixed, rng, bands = np.random.RandomState(0), np.random.RandomState(seed), KINDS[name][0]
    if name == "blank":
        return np.ones((2, 20, 20, bands))
    shares = 0.5 + 0.3 * np.tanh(20 * ndimage.gaussian_filter(fixed.randn(64, 64, 3), (5, 5, 0)))
    clean = shares @ (0.3 + 0.2 * np.sin(np.outer([1, 2, 3], np.linspace(1, 4, bands))))
    noisy = clean + rng.normal(0, 0.02, clean.shape)
    if KINDS[name][1] == "auto":
        noisy += rng.normal(0, 0.04, noisy[0].shape)
        struck = rng.rand(*noisy.shape) < 0.04
        noisy[struck] = rng.randint(0, 2, struck.sum())
    return clean, noisy


def fitted(name):
    return clearcube.fit(scene(name)[1], method=KINDS[name][1])


def error_left(name, model):
    """The root mean square error after `model` has denoised its scene under other noise."""
    clean, noisy = scene(name, seed=2)
    return float(np.sqrt(np.mean((clearcube.denoise(noisy, model=model).cube - clean) ** 2)))


def classes_in(value):
    """The package's classes within a model, named as in `TYPES`."""
    kind = type(value)
    own = {f"{kind.__module__}:{kind.__qualname__}".removeprefix("clearcube.")}
    if is_dataclass(value):
        value = [getattr(value, field.name) for field in fields(value)]
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ()
    return set().union(own if kind.__module__.startswith("clearcube") else (), *map(classes_in, parts))


def main():
    models = {name: fitted(name) for name in KINDS}
    found, tagged = classes_in([model.model.frozen() for model in models.values()]), set(TYPES.values())
    problems = [f"{name} needs a tag" for name in sorted(found - tagged)]
    problems += [f"{name} has a tag, but is in no model here" for name in sorted(tagged - found)]
    if problems:
        raise SystemExit("\n".join(problems))
    (folder := FOLDER / str(VERSION)).mkdir(parents=True, exist_ok=True)
    record = folder / "errors.json"
    errors = json.loads(record.read_text("utf-8")) if record.exists() else {}
    for name in sorted(models.keys() - errors.keys()):
        models[name].save(path := folder / f"{name}.npz")
        errors[name] = error_left(name, path)
        print(f"{path}: {path.stat().st_size:,} bytes, error {errors[name]:.4f}")
    record.write_text(json.dumps(errors, indent=2) + "\n", "utf-8")


if __name__ == "__main__":
    main()
