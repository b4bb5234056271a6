import numpy as np
import pytest

from clearcube.execution.scene import Scene
from clearcube.inputs.spectra import read_spectra

WAVELENGTHS = np.array([400.0, 450, 500, 550, 600])
GAS, SOIL = [0.5, -0.25, 0.125, 1.5, 0.75], [3.5, 2.0, 4.25, 1.0, 2.5]
ROWS = [f"{nm:g},{gas},{soil}" for nm, gas, soil in zip(WAVELENGTHS, GAS, SOIL, strict=True)]
TABLE = "\n".join(["Wavelength (nm),gas,soil", *ROWS])


def read(text, folder, wavelengths=WAVELENGTHS, encoding="utf-8"):
    (folder / "spectra.csv").write_bytes(text.encode(encoding))
    return read_spectra(folder / "spectra.csv", Scene(np.empty((0, 0, 5)), wavelengths=wavelengths))


@pytest.mark.parametrize(
    "text",
    [
        TABLE,
        "\n".join(ROWS),
        "\n".join(reversed(ROWS)),
        "\n".join(row[4:] for row in ROWS),
        "\n".join(f"0.{row}" for row in ROWS),
        "\n".join([",gas,soil", *(f"{index},{row[4:]}" for index, row in enumerate(ROWS))]),
        "\ufeffsep=;\r\nLab run 12\r\n;;\r\n"
        + TABLE.replace(",", ";").replace(".", ",").replace("\n", ";\r\n"),
        "# exported 2020, 3\n" + TABLE.replace(",", "\t") + "\n\nEnd of data\n",
        TABLE.replace(",", ", ").replace("\n", ", checked\n") + ", checked",
        TABLE.replace("gas,soil", "1,2"),
        TABLE.replace("gas,soil", "wavellite,banded iron"),
        TABLE.replace(",", "   ").replace("-", "−"),
        '"' + TABLE.replace(",", '","').replace("\n", '"\n"').replace(".", ",") + '"',
        f"{str(GAS)[1:-1]}\n{str(SOIL)[1:-1]}",
        f"name,400,450,500,550,600\nmarsh gas,{str(GAS)[1:-1]}\nsoil,{str(SOIL)[1:-1]}",
        f"name,b1,b2,b3,b4,b5\ngas,{str(GAS)[1:-1]}\nsoil,{str(SOIL)[1:-1]}",
    ],
)
def test_tables_as_people_save_them(text, tmp_path):
    np.testing.assert_array_equal(read(text, tmp_path), [GAS, SOIL])


def test_named_wavelengths_are_no_spectrum_even_if_the_cube_has_none(tmp_path):
    text = TABLE.replace("soil", "Böden")
    np.testing.assert_array_equal(read(text, tmp_path, None, "cp1252"), [GAS, SOIL])


@pytest.mark.parametrize("text", ["gas\n1,5\n3\n0,25\n1.200,5\n2", 'gas\n1.5\n3.\n.25\n"1,200.5"\n2e0'])
def test_one_named_column_in_either_convention(text, tmp_path):
    np.testing.assert_array_equal(read(text, tmp_path), [[1.5, 3, 0.25, 1200.5, 2]])


@pytest.mark.parametrize(
    ("text", "wavelengths", "message"),
    [
        ("", WAVELENGTHS, "no numbers"),
        ("\n".join(row[4:] for row in ROWS[:4]), WAVELENGTHS, "each of the cube's 5 bands"),
        (TABLE[: TABLE.rindex("\n")], None, "the cube has no wavelengths"),
        (TABLE, WAVELENGTHS + 300, "400 to 600, lie outside"),
        (TABLE.replace("0.125", "n/a"), WAVELENGTHS, "line 4"),
        (TABLE.replace("0.125", ""), WAVELENGTHS, "line 4"),
        ("\n".join(ROWS), None, "name it 'wavelength'"),
        ("1,5\n3,25\n2,5\n1,75\n4,5", None, "decimal mark"),
        ("1,2,3,4,2\n" * 5, None, "square"),
        (TABLE.replace("-0.25", "(0.25)"), WAVELENGTHS, "line 3, cell 2"),
        ("#DIV/0!,1,2,3,4\n5,6,7,8,9", None, "line 1, cell 1"),
        ("a\0", None, "UTF-8"),
    ],
)
def test_doubtful_tables_name_the_cause(text, wavelengths, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        read(text, tmp_path, wavelengths)


@pytest.mark.parametrize("heading", ["wavelength,line\n", ""])
@pytest.mark.parametrize("unit", [1, 1e-3])
def test_a_finer_spectrum_is_seen_through_each_bands_response(heading, unit, tmp_path):
    fine, line, band = np.arange(700, 300, -0.5), 4, 50 / np.sqrt(8 * np.log(2))
    rows = (f"{nm * unit:.6f},{np.exp(-0.5 * ((nm - 490) / line) ** 2):.8f}" for nm in fine)
    width = np.hypot(line, band)
    expected = line / width * np.exp(-0.5 * ((WAVELENGTHS - 490) / width) ** 2)
    np.testing.assert_allclose(read(heading + "\n".join(rows), tmp_path), [expected], atol=1e-4)


def test_a_coarser_spectrum_is_interpolated_and_zero_beyond_its_ends():
    table = {"wavelength": [440, 510, 560], "gas": [1, 8, -2]}
    spectra = read_spectra(table, Scene(np.empty((0, 0, 5)), wavelengths=WAVELENGTHS))
    np.testing.assert_allclose(spectra, [[0, 2, 7, 0, 0]])
