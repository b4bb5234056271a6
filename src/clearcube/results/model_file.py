"""A fitted model as a ZIP file of `model.json` and NumPy arrays. It holds no code and names no module.

In the JSON, a value is null, a boolean, a finite number, text, or an object with one of these shapes:

    {"array": "3.npy"}   {"number": "inf"}   {"tuple": [...]}   {"list": [...]}
    {"dict": [[key, value], ...]}   {"type": a tag of `model_types.TYPES`, "fields": {name: value, ...}}
"""

import json
import math
import re
import zipfile
from dataclasses import fields, is_dataclass, replace
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np

from clearcube import __version__, methods
from clearcube.engine.contract import Model
from clearcube.engine.settings import Settings
from clearcube.engine.units import Units
from clearcube.execution.plan import Plan
from clearcube.execution.scene import InputStrip
from clearcube.formats.checks import reading
from clearcube.results.fitted import Fitted
from clearcube.results.model_types import TYPES

FORMAT, VERSION, HEADER = "clearcube model", 1, "model.json"
LABELS = ("wavelengths", "wavelength_units", "value_units")
TAGS = {f"clearcube.{name}": tag for tag, name in TYPES.items()}
TRIAL_SIDE = 16


def write(path: Path, fitted: Fitted) -> None:
    """Write what other scenes need of a fit."""
    arrays: dict[str, np.ndarray] = {}
    header = {
        "format": FORMAT,
        "version": VERSION,
        "written_by": __version__,
        "method": fitted.method,
        "labels": {name: _encode(vars(fitted)[name], arrays) for name in LABELS},
        "detectors": [_detector(plan, arrays) for plan in fitted.plans],
    }
    with zipfile.ZipFile(path, "w") as archive:
        # A ZipInfo has a fixed date, so the same model gives the same bytes.
        archive.writestr(zipfile.ZipInfo(HEADER), json.dumps(header, allow_nan=False), zipfile.ZIP_DEFLATED)
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(name), "w") as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def read(path: Path) -> dict[str, Any]:
    """The fields of `Fitted`."""
    with reading(path):
        file = path.open("rb")
    with file:
        try:
            archive = zipfile.ZipFile(file)
            header = json.loads(archive.read(HEADER))
            version = int(header["version"]) if header["format"] == FORMAT else 0
        except Exception:
            version = 0
        if version < 1:
            raise ValueError(f"{path} is not a clearcube model, or is damaged")
        if version > VERSION:
            raise ValueError(
                f"{path} is a model of format {version}, and clearcube {__version__} reads format {VERSION}: "
                "upgrade clearcube"
            )
        try:
            return _contents(header, archive)
        except Exception as error:
            # Within one format, a later release may add parts.
            if (writer := _release(header.get("written_by"))) > _release(__version__):
                raise ValueError(
                    f"{path} was written by clearcube {'.'.join(map(str, writer))}, and {__version__} cannot "
                    "read all its parts: upgrade clearcube"
                ) from None
            cause = " ".join(f"{type(error).__name__}: {error}".split())[:200]
            raise ValueError(f"{path} is a damaged model ({cause}): fit it again") from None


def _release(version: Any) -> list[int]:
    return [int(number) for number in re.findall(r"\d{1,9}", str(version))[:3]]


def _detector(plan: Plan, arrays: dict[str, np.ndarray]) -> dict[str, Any]:
    parts = {
        "bands": plan.shape[2],
        "usable": plan.units.bands,
        "offset": plan.units.offset,
        "scale": plan.units.scale,
        "mean": plan.mean,
        "variance": plan.variance,
        "model": plan.model.frozen(),
    }
    return {name: _encode(value, arrays) for name, value in parts.items()}


def _contents(header: dict[str, Any], archive: zipfile.ZipFile) -> dict[str, Any]:
    methods.by_name(header["method"])
    settings, plans, first = Settings(method=header["method"]), [], 0
    for detector in header["detectors"]:
        part = {name: _decode(value, archive) for name, value in detector.items()}
        units, count = Units(part["usable"], part["offset"], part["scale"]), part["bands"]
        bands, first = slice(first, first + count), first + count
        plans.append(
            Plan(settings, bands, (0, 0, count), units, part["model"], part["mean"], part["variance"])
        )
        _try_out(plans[-1])
    labels = {name: _decode(header["labels"][name], archive) for name in LABELS}
    if not plans or (labels["wavelengths"] is not None and labels["wavelengths"].shape != (first,)):
        raise ValueError("its bands do not add up")
    return {"plans": tuple(plans), **labels}


def _try_out(plan: Plan) -> None:
    """Parts that do not fit each other fail here, and not in the middle of a run."""
    units = plan.units
    per_band = (units.offset, units.scale, plan.mean, plan.variance, plan.model.noise)
    if not isinstance(plan.model, Model) or any(part.shape != units.bands.shape for part in per_band):
        raise ValueError("its arrays differ in length")
    if not (np.isfinite(per_band).all() and (units.scale > 0).all()):
        raise ValueError("its units are not finite")
    scene = np.zeros((TRIAL_SIDE, TRIAL_SIDE, plan.bands.stop))
    noise = plan.model.noise * np.random.default_rng(0).standard_normal((*scene.shape[:2], units.bands.size))
    scene[..., plan.bands][..., units.bands] = units.offset + units.scale * (plan.mean + noise)
    rows, kept = InputStrip(scene), slice(0, TRIAL_SIDE)
    plan = replace(plan, shape=(TRIAL_SIDE, TRIAL_SIDE, plan.shape[2]), surveys=plan.model.needs_survey)
    plan = plan.adapted(plan.survey(rows))
    if not np.isfinite(plan.apply(rows, kept, np.empty(plan.shape)).cube).all():
        raise ValueError("it gives values that are not finite")


def _encode(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    kind = type(value)
    if isinstance(value, np.ndarray):
        arrays[name := f"{len(arrays)}.npy"] = value
        return {"array": name}
    if isinstance(value, np.generic):
        return _encode(value.item(), arrays)
    if kind is float and not math.isfinite(value):
        return {"number": str(value)}
    if value is None or kind in (bool, int, float, str):
        return value
    if kind in (tuple, list):
        return {kind.__name__: [_encode(item, arrays) for item in value]}
    if kind is dict:
        return {"dict": [[_encode(part, arrays) for part in pair] for pair in value.items()]}
    if (name := f"{kind.__module__}:{kind.__qualname__}") not in TAGS:
        raise ValueError(f"this model cannot be saved: the format has no tag for its part {name}")
    parts = (
        {one.name: vars(value)[one.name] for one in fields(value)} if is_dataclass(value) else value._asdict()
    )
    return {"type": TAGS[name], "fields": {field: _encode(part, arrays) for field, part in parts.items()}}


def _decode(node: Any, archive: zipfile.ZipFile) -> Any:
    match node:
        case {"array": name}:
            with archive.open(name) as member:
                return np.lib.format.read_array(member, allow_pickle=False)
        case {"number": text}:
            return float(text)
        case {"tuple": items}:
            return tuple(_decode(item, archive) for item in items)
        case {"list": items}:
            return [_decode(item, archive) for item in items]
        case {"dict": pairs}:
            return {_decode(key, archive): _decode(item, archive) for key, item in pairs}
        case {"type": tag, "fields": parts}:
            kind = resolve_name(f"clearcube.{TYPES[tag]}")
            return kind(**{name: _decode(part, archive) for name, part in parts.items()})
        case dict() | list():
            raise ValueError("it holds a value of no known kind")
    return node
