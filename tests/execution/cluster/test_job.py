import os
import socket

import numpy as np
import pytest
from distributed import Client, LocalCluster, WorkerPlugin
from planted_scene import assert_denoised, planted, read, save_envi

import clearcube
from clearcube import denoise_file
from clearcube.execution.cluster import job
from clearcube.files.fit import fit_files
from clearcube.formats import Image

CLEAN, NOISY = planted(130, 28, 24)
MEMORY = "1MB"


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture
def scene(tmp_path):
    stored = NOISY.astype(np.float32)
    stored[60:63, :9] = -1
    header = save_envi(tmp_path / "scene.hdr", stored, "data ignore value = -1")
    denoise_file(header, tmp_path / "local.npy", report=tmp_path / "local.html", memory=MEMORY)
    return header


def on_cluster(client, scene, **options):
    return denoise_file(
        scene, scene.with_name("out.zarr"), scheduler=client.scheduler.address, memory=MEMORY, **options
    )


def test_workers_alone_read_and_write_and_match_one_machine(client, scene, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Image, "__getitem__", lambda *_: pytest.fail("the client read values"))
        on_cluster(client, scene, residual=tmp_path / "residual.zarr", report=tmp_path / "out.html")
    written = read(tmp_path / "out.zarr")
    np.testing.assert_array_equal(written, np.load(tmp_path / "local.npy"))
    np.testing.assert_array_equal(read(tmp_path / "residual.zarr"), read(scene) - written)
    assert_denoised(written[63:], CLEAN[63:])
    remote, local = (
        (tmp_path / name).read_text("utf-8").split("</dl>")[1] for name in ("out.html", "local.html")
    )
    assert remote == local


def test_a_cluster_fits_several_files_and_applies_the_model_with_a_mask(client, scene, tmp_path):
    np.save(tmp_path / "mask.npy", np.eye(130, 28, dtype=bool))
    options = {"mask": tmp_path / "mask.npy", "memory": MEMORY}
    model = tmp_path / "model.npz"
    fit_files([scene, scene], model, method="mgmm", scheduler=client.scheduler.address, **options)
    extras = {name: tmp_path / f"{name}.zarr" for name in ("uncertainty", "factors")}
    on_cluster(client, scene, model=model, mask=options["mask"], **extras)
    with clearcube.open(scene) as image:
        expected = clearcube.denoise(
            image, model=clearcube.fit(image, image, method="mgmm", **options), **options
        )
        arrays = {
            "out": expected.cube,
            "uncertainty": expected.uncertainty,
            "factors": expected.component_images,
        }
    for name, array in arrays.items():
        np.testing.assert_array_equal(read(tmp_path / f"{name}.zarr"), array)


def test_a_worker_killed_midway_changes_nothing(client, scene, tmp_path):
    marker = str(tmp_path / "killed")

    class DiesOnce(WorkerPlugin):
        """Ends the first worker to finish a strip, before the scheduler hears of that strip."""

        def transition(self, key, start, finish, **_):
            if "read_and_run" in str(key) and finish == "memory" and any(tmp_path.rglob("c")):
                try:
                    os.mkdir(marker)  # noqa: PTH102
                except FileExistsError:
                    return
                os._exit(1)

    client.register_plugin(DiesOnce(), name="dies")
    on_cluster(client, scene)
    client.unregister_worker_plugin("dies")
    assert (tmp_path / "killed").exists()
    np.testing.assert_array_equal(read(tmp_path / "out.zarr"), np.load(tmp_path / "local.npy"))


def test_an_interruption_leaves_no_store(client, scene, tmp_path):
    def interrupt(_):
        raise KeyboardInterrupt

    before = set(tmp_path.iterdir())
    with pytest.raises(KeyboardInterrupt):
        on_cluster(client, scene, progress=interrupt)
    assert not any(client.run(lambda dask_worker: dask_worker.state.executing_count).values())
    assert set(tmp_path.iterdir()) == before


def test_a_workers_error_reaches_the_caller(client, tmp_path):
    np.save(tmp_path / "empty.npy", NOISY * np.nan)
    with pytest.raises(ValueError, match="every value is missing"):
        on_cluster(client, tmp_path / "empty.npy")


def test_only_zarr_is_written_and_a_silent_scheduler_is_named(scene, tmp_path, monkeypatch):
    monkeypatch.setattr(job, "CONNECT_SECONDS", 0.2)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        with pytest.raises(ValueError, match="Zarr only"):
            denoise_file(scene, tmp_path / "out.hdr", scheduler=address)
        with pytest.raises(OSError, match=address):
            denoise_file(scene, tmp_path / "out.zarr", scheduler=address)
