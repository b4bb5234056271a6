"""The files that go with an image, found by name: GDAL's, a world file, a TIFF's header, a product's XML."""

import filecmp
import re
from pathlib import Path
from xml.etree import ElementTree

from clearcube.formats.envi import names as envi_names

# Overviews and masks are made from one file's pixels. GDAL reads the other two kinds for any format.
PIXEL_KINDS, GDAL_KINDS = ("ovr", "msk"), ("aux", "world")
STALE_XML = ("Histograms", "Metadata[@domain='ENVI']", "Metadata[@domain='IMAGE_STRUCTURE']")


def names_beside(data: Path) -> dict[str, list[Path]]:
    """For each kind of sidecar, the names that it may have. The first is the one to write."""
    suffix = data.suffix.lower()
    names = {"aux": [f"{data.name}.aux.xml"]} | {kind: [f"{data.name}.{kind}"] for kind in PIXEL_KINDS}
    if suffix in (".tif", ".tiff", ".png", ".jpg", ".jpeg"):
        ends = (f".{suffix[1]}{suffix[-1]}w", f"{suffix}w", ".wld")
        names["world"] = [data.stem + end for end in (*ends, *map(str.upper, ends))]
        names["projection"] = [f"{data.stem}.prj"]
    if suffix in (".tif", ".tiff"):
        # The header of a raw file with the same stem is that file's.
        taken = (header := envi_names.header_of(data)) and envi_names.data_files_of(header)
        names["header"] = [f"{data.name}.hdr" if taken else header.name if header else f"{data.stem}.hdr"]
        if product := re.match("(.*)SPECTRAL_IMAGE", data.name, re.IGNORECASE):
            names["product"] = [product[1] + end for end in ("METADATA.XML", "METADATA.xml", "metadata.xml")]
    return {kind: [data.with_name(name) for name in choices] for kind, choices in names.items()}


def sidecars_of(data: Path) -> dict[str, Path]:
    names = names_beside(data)
    return {kind: path for kind in names for path in reversed(names[kind]) if path.is_file()}


def sidecars_for(data: Path, originals: dict[str, Path]) -> dict[Path, Path | None]:
    """The sidecars that the output `data` takes from `originals`, and None for old ones to remove."""
    old, taken = sidecars_of(data), dict[Path, Path | None]()
    for kind, (name, *_) in names_beside(data).items():
        # Other images may share a product's XML, a .prj or a .wld file.
        shared = kind in old and (kind == "product" or old[kind].suffix.lower() in (".prj", ".wld"))
        if kind in originals and kind not in PIXEL_KINDS:
            if not (shared and filecmp.cmp(old[kind], originals[kind], shallow=False)):
                name = name.with_suffix(originals[kind].suffix) if kind == "product" else name
                taken[old[kind] if kind in old and kind != "world" else name] = originals[kind]
        elif kind in old and not shared:
            taken[old[kind]] = None
    return taken


def lasting_content(sidecar: Path) -> bytes:
    """What stays true of new values. GDAL's .aux.xml also has statistics, and a copy of the layout."""
    if not (sidecar.name.endswith(".aux.xml") and sidecar.stat().st_size):
        return sidecar.read_bytes()
    root = read_xml(sidecar)
    for parent in reversed(list(root.iter())):
        stale = [child for path in STALE_XML for child in parent.findall(path)]
        for child in list(parent):
            empty = not len(child) and not (child.text or "").strip()
            if empty or child in stale or child.get("key", "").startswith("STATISTICS_"):
                parent.remove(child)
    return ElementTree.tostring(root, "utf-8") if len(root) else b""


def read_xml(path: Path) -> ElementTree.Element:
    try:
        return ElementTree.parse(path).getroot()
    except ElementTree.ParseError as error:
        raise ValueError(f"{path.name} is truncated or damaged: {error}") from error
