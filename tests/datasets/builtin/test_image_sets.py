"""The public sets of image files, on small folders in their documented layouts and on real samples."""

import shutil
import tarfile

import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat

import hero_flwr
from hero_flwr import InputError, datasets, streams
from hero_flwr.config import DatasetSettings, StreamSettings
from hero_flwr.datasets.builtin import kvasir, pacs

FISH, BIRD, CRANE = "n01443537", "n02012849", "n03126707"
WORDS = {FISH: "goldfish, Carassius auratus", BIRD: "crane", CRANE: "crane"}
VALIDATION = (CRANE, FISH, BIRD)


def load(name, path, **options):
    return datasets.load(DatasetSettings(name=name, path=str(path), **{"size": 8, **options}))


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def paint(path, label):
    """An image whose brightness tells its label. `labels_fit` reads it back."""
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (11, 9), (20 * label,) * 3).save(path, "PNG")


def labels_fit(data):
    return np.rint(data.x.mean(axis=(1, 2, 3)) / 20).tolist() == data.y.tolist()


def pack(archive, root, *names):
    """Move `names` into a tar or a zip."""
    staging = root.parent / "staging"
    for name in names:
        (staging / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).rename(staging / name)
    kind = {".zip": "zip", ".tar": "tar"}.get(archive.suffix, "gztar")
    shutil.move(shutil.make_archive(root.parent / "packed", kind, staging), archive)
    shutil.rmtree(staging)


def build_tinyimagenet(root):
    for label, wnid in enumerate(WORDS):
        for number in range(2):
            paint(root / f"train/{wnid}/images/{wnid}_{number}.JPEG", label)
        write(root / f"train/{wnid}/{wnid}_boxes.txt", "boxes")
        paint(root / f"val/images/val_{VALIDATION.index(wnid)}.JPEG", label)
    paint(root / "test/images/test_0.JPEG", 9)
    write(
        root / "val/val_annotations.txt", "".join(f"val_{n}.JPEG\t{w}\t0\t1\t2\t3\n" for n, w in enumerate(VALIDATION))
    )
    write(root / "wnids.txt", "\n".join(VALIDATION))
    write(root / "words.txt", "".join(f"{wnid}\t{words}\n" for wnid, words in WORDS.items()))


def build_imagenet(root):
    """Kaggle's copy."""
    for label, wnid in enumerate(WORDS):
        for number in range(2):
            paint(root / f"CLS-LOC/train/{wnid}/{wnid}_{number}.JPEG", label)
        paint(root / f"CLS-LOC/val/ILSVRC2012_val_{VALIDATION.index(wnid) + 1:08}.JPEG", label)
    rows = [f"ILSVRC2012_val_{n:08},{wnid} 1 2 3 4 " for n, wnid in enumerate(VALIDATION, 1)]
    write(root / "LOC_val_solution.csv", "\n".join(["ImageId,PredictionString", *reversed(rows)]))
    write(root / "LOC_synset_mapping.txt", "".join(f"{wnid} {words}\n" for wnid, words in WORDS.items()))


def build_pacs(root):
    for domain in pacs.DOMAINS:
        for label, name in enumerate(pacs.CLASSES):
            for number in range(2):
                paint(root / f"kfold/{domain}/{name}/pic_{number}.jpg", label)


def build_domainnet(root):
    """The sketches lack a class, and the labels are not in alphabetical order."""
    for domain, labels in (("clipart", (0, 1, 2)), ("sketch", (0, 2))):
        for split, numbers in (("train", range(3)), ("test", [3])):
            names = {
                f"{domain}/{('zebra', 'aircraft_carrier', 'apple')[label]}/{domain}_{label}_{number}.jpg": label
                for label in labels
                for number in numbers
            }
            for name, label in names.items():
                paint(root / name, label)
            write(root / f"splits/{domain}_{split}.txt", "".join(f"{name} {label}\n" for name, label in names.items()))


def build_flowers102(root):
    labels = np.arange(24) % 3 + 1
    for number, label in enumerate(labels, 1):
        paint(root / f"jpg/image_{number:05}.jpg", label - 1)
    savemat(root / "imagelabels.mat", {"labels": labels.astype(np.uint8)})
    savemat(root / "setid.mat", {"trnid": [24, 23, 22], "valid": [21, 20, 19], "tstid": np.arange(1, 19)})


def build_kvasir(root):
    for label, name in enumerate(kvasir.CLASSES):
        for number in range(4):
            paint(root / f"kvasir-dataset-v2/{name}/{number}.jpg", label)


def build_covidx(root):
    for split, labels in (("train", [0, 1, 1] * 6), ("val", [0, 1]), ("test", [1, 0, 0, 1])):
        rows = []
        for number, label in enumerate(labels):
            paint(root / split / f"scan-{number}.png", label)
            patient = f"COVID-19 ({number})" if number % 2 else number
            rows.append(f"{patient} scan-{number}.png {('negative', 'positive')[label]} {('rsna', 'sirm')[number % 2]}")
        write(root / f"{split}.txt", "\n".join(rows))


def build_camelyon17(root):
    rows = [",patient,node,x_coord,y_coord,tumor,slide,center,split"]
    for number in range(40):
        center, tumor, patient = number // 8, number % 2, f"patient_{number // 8 * 20 + 4:03}_node_4"
        paint(root / f"patches/{patient}/patch_{patient}_x_{number}_y_96.png", tumor)
        rows.append(f"{number},{center * 20 + 4:03},4,{number},96,{tumor},{center * 10},{center},{int(number % 8 > 5)}")
    write(root / "metadata.csv", "\n".join(rows) + "\n")


SETS = {  # how to build it; its training and test images, classes and domains
    "tinyimagenet": (build_tinyimagenet, (6, 3, 3, 0)),
    "imagenet": (build_imagenet, (6, 3, 3, 0)),
    "pacs": (build_pacs, (28, 28, 7, 4)),
    "domainnet": (build_domainnet, (15, 5, 3, 2)),
    "flowers102": (build_flowers102, (6, 18, 102, 0)),
    "kvasir": (build_kvasir, (24, 8, 8, 0)),
    "covidx": (build_covidx, (20, 4, 2, 2)),
    "camelyon17": (build_camelyon17, (30, 10, 2, 5)),
}


@pytest.fixture
def built(tmp_path):
    def build(name):
        SETS[name][0](tmp_path / "data")
        return tmp_path / "data"

    return build


def image_files(root):
    return sorted(file for file in root.rglob("*") if file.suffix.lower() in (".jpg", ".jpeg", ".png"))


def state_of(root):
    return {file: (file.stat().st_mtime_ns, file.stat().st_size) for file in root.rglob("*")}


@pytest.mark.parametrize("name", SETS)
def test_the_layout_is_read_from_a_folder_or_an_archive_and_left_alone(built, name, tmp_path):
    root = built(name)
    before, data = state_of(root), load(name, root)
    assert (data.train, len(data.y) - data.train, len(data.class_names), len(data.domain_names)) == SETS[name][1]
    assert labels_fit(data) and isinstance(data.x, np.memmap)
    for kind in ("zip", "gztar"):
        assert load(name, shutil.make_archive(tmp_path / kind, kind, tmp_path, "data")).fingerprint == data.fingerprint
    assert state_of(root) == before


@pytest.mark.parametrize("name", SETS)
def test_strays_colour_modes_letter_case_and_windows_text_change_nothing(built, name):
    root = built(name)
    clean = load(name, root)
    for number, file in enumerate(image_files(root)):
        mode, kind = [("L", "PNG"), ("RGBA", "PNG"), ("CMYK", "TIFF")][number % 3]
        Image.open(file).convert(mode).save(file, kind)
        file.rename(file.with_suffix(file.suffix.swapcase()))
        for stray in (".DS_Store", "Thumbs.db", f"._{file.name}"):
            write(file.parent / stray, "stray")
        write(root / "__MACOSX" / file.relative_to(root), "stray")
    for file in [*root.rglob("*.txt"), *root.rglob("*.csv")]:
        file.write_bytes(f"{file.read_text()}\n\n".replace("\n", "\r\n").encode("utf-8-sig"))
    messy = load(name, root)
    assert (messy.fingerprint, messy.class_names) == (clean.fingerprint, clean.class_names)


@pytest.mark.parametrize("name", SETS)
def test_a_corrupt_image_and_a_wrong_folder_are_named(built, name, tmp_path):
    root = built(name)
    bad = image_files(root)[-1]
    bad.write_bytes(bad.read_bytes()[:40])
    with pytest.raises(InputError, match=f"{bad} cannot be read"):
        load(name, root)
    write(tmp_path / "other/notes.txt", "")
    with pytest.raises(InputError, match=f"other. For {name}, point dataset.path at"):
        load(name, tmp_path / "other")


@pytest.mark.parametrize("name", ["tinyimagenet", "flowers102", "covidx", "camelyon17"])
def test_a_listed_image_may_not_be_missing(built, name):
    root = built(name)
    (gone := image_files(root)[-1]).unlink()
    with pytest.raises(InputError, match=f"1 are missing, such as {gone.stem}"):
        load(name, root)


@pytest.mark.parametrize(
    ("name", "file", "text", "message"),
    [
        ("tinyimagenet", "val/val_annotations.txt", "\nval_0.JPEG goldfish", "line 2, is 'val_0.JPEG goldfish'"),
        ("imagenet", "LOC_val_solution.csv", "ImageId", "No label was found for .*00000001"),
        ("domainnet", "splits/sketch_test.txt", "sketch/apple/sketch_2_3.jpg 0", "label 0 to apple"),
        ("domainnet", "splits/sketch_test.txt", "sketch/apple/other.jpg 2", "None of the images"),
        ("flowers102", "setid.mat", "<html>", "setid.mat cannot be read"),
        ("covidx", "test.txt", "1 scan-0.png pneumonia rsna", "line 1.*positive or negative"),
        ("covidx", "test.txt", "", "is empty"),
        ("camelyon17", "metadata.csv", "patient,stage", "lacks the columns node"),
        ("camelyon17", "metadata.csv", "patient,node,x_coord,y_coord,tumor,center,split\n4,4,0,96,2,0,0", "row 2"),
    ],
)
def test_bad_lists(built, name, file, text, message):
    root = built(name)
    write(root / file, text)
    with pytest.raises(InputError, match=message):
        load(name, root)


def test_two_copies_are_refused(built):
    root = built("pacs")
    shutil.copytree(root / "kfold", root / "PACS")
    with pytest.raises(InputError, match=r"two copies of the data: .*PACS.* and .*kfold"):
        load("pacs", root)
    assert load("pacs", root / "PACS/photo").notes[0] == "There are no images of art_painting, cartoon, sketch."


@pytest.mark.parametrize(("name", "inside"), [("tinyimagenet", ""), ("tinyimagenet", "images"), ("imagenet", "")])
def test_validation_images_sorted_into_class_folders(built, name, inside):
    root = built(name)
    flat = load(name, root)
    assert flat.class_names == ["goldfish", f"crane ({BIRD})", f"crane ({CRANE})"]
    folder = next(root.rglob("val"))
    for wnid, file in zip(VALIDATION, image_files(folder), strict=True):
        (folder / wnid / inside).mkdir(parents=True)
        file.rename(folder / wnid / inside / file.name)
    for file in [*root.rglob("*.txt"), *root.rglob("*.csv")]:
        file.unlink()
    data = load(name, root)
    assert (data.fingerprint, data.class_names) == (flat.fingerprint, list(WORDS))
    assert "ids serve as class names" in data.notes[-1]


def test_imagenets_official_archives(built, tmp_path):
    root, official = built("imagenet"), tmp_path / "official"
    kaggle, images = load("imagenet", root), root / "CLS-LOC"
    write(official / "data/ILSVRC2012_validation_ground_truth.txt", "1\n2\n3\n")
    rows = [(number, wnid, WORDS[wnid]) for number, wnid in enumerate(VALIDATION, 1)]
    synsets = np.array(rows, [("ILSVRC2012_ID", "O"), ("WNID", "O"), ("words", "O")])
    savemat(official / "data/meta.mat", {"synsets": synsets[:, None]})
    pack(official / "ILSVRC2012_devkit_t12.tar.gz", official, "data")
    shutil.make_archive(official / "ILSVRC2012_img_val", "tar", images / "val")
    with tarfile.open(official / "ILSVRC2012_img_train.tar", "w") as outer:
        for wnid in WORDS:
            outer.add(shutil.make_archive(tmp_path / wnid, "tar", images / "train" / wnid), f"{wnid}.tar")
    data = load("imagenet", official)
    assert (data.fingerprint, data.class_names) == (kaggle.fingerprint, kaggle.class_names)
    shutil.copytree(images / "train", official / "train")
    write(official / "ILSVRC2012_img_train.tar", "Its images lie unpacked, so this is never opened.")
    assert load("imagenet", official).fingerprint == kaggle.fingerprint


def test_domainnet_half_unpacked_without_duplicates_or_without_lists(built):
    root = built("domainnet")
    whole = load("domainnet", root)
    assert whole.class_names == ["zebra", "aircraft carrier", "apple"]
    pack(root / "sketch.zip", root, "sketch")
    assert load("domainnet", root).fingerprint == whole.fingerprint
    (root / "clipart/apple/clipart_2_0.jpg").unlink()
    data = load("domainnet", root)
    assert data.train == 14 and "1 of the 9 images in clipart_train.txt are missing" in data.notes[-1]
    shutil.rmtree(root / "splits")
    data = load("domainnet", root)
    assert (data.class_names, data.train) == (["aircraft carrier", "apple", "zebra"], 14)
    assert "not those of the official split" in data.notes[1]


def test_flowers_as_downloaded_and_with_labels_from_zero(built):
    root = built("flowers102")
    pack(root / "102flowers.tgz", root, "jpg")
    data = load("flowers102", root)
    assert labels_fit(data) and data.class_names[:2] == ["pink primrose", "hard-leaved pocket orchid"]
    savemat(root / "imagelabels.mat", {"labels": np.arange(24) % 3})
    with pytest.raises(InputError, match="labels must hold whole numbers from 1 to 102"):
        load("flowers102", root)


def test_covidx_is_balanced_without_drawing_an_image_twice(built):
    root = built("covidx")
    (root / "val.txt").unlink()
    for number in range(18):
        Image.new("L", (8, 8), number).save(root / f"train/scan-{number}.png")
    data = load("covidx", root, balanced=True)
    assert np.bincount(data.y[: data.train]).tolist() == [6, 6]
    assert len(set(data.x[: data.train, 0, 0, 0])) == 12


@pytest.mark.parametrize(
    ("name", "partition", "options", "sizes"),
    [
        ("camelyon17", None, {}, [6] * 5),
        ("camelyon17", "feature-shift", {"id_val": False}, [4, 6, 6, 4, 4]),
        ("domainnet", "feature-shift", {}, [9, 6]),
        ("covidx", "feature-shift", {}, [9, 9]),
    ],
)
def test_hospitals_and_domains_become_clients(built, name, partition, options, sizes):
    data = load(name, built(name), **options)
    settings = streams.resolve(StreamSettings(partition=partition), data, datasets.reader_for(name).scenario)
    shards = streams.generate(data, DatasetSettings(name=name), settings, 0).shards
    assert shards["train"].sizes[:, 0].tolist() == sizes
    for client in range(len(sizes)):
        assert {*data.domains[shards["train"].of(client, 0)], *data.domains[shards["test"].of(client, 0)]} == {client}


DIRICHLET = {"stream.partition": "htfllib-dirichlet", "stream.alpha": 0.1, "stream.clients": 2}
PATHOLOGICAL = {"stream.partition": "pathological", "stream.classes_per_client": 2, "stream.clients": 2}


@pytest.mark.parametrize(
    ("preset", "name", "keys"),
    [
        ("tiny-imagenet-dirichlet", "tinyimagenet", DIRICHLET),
        ("tiny-imagenet-pathological", "tinyimagenet", PATHOLOGICAL),
        ("flowers102-dirichlet", "flowers102", DIRICHLET),
        ("flowers102-pathological", "flowers102", PATHOLOGICAL),
        ("domainnet", "domainnet", {"stream.partition": "feature-shift"}),
        ("black-box-kvasir", "kvasir", DIRICHLET),
        ("black-box-covidx", "covidx", DIRICHLET | {"dataset.balanced": True}),
        ("black-box-camelyon17", "camelyon17", {"dataset.id_val": False, "stream.pooled": True}),
    ],
)
def test_htfl_presets_run_on_the_original_files(built, tmp_path, preset, name, keys):
    small = {"engine.name": "inprocess", "model.name": "mlp", "stream.rounds": 1}
    small["train.pretrain_epochs"] = int("black-box" in preset)
    data = {"dataset.name": name, "dataset.path": built(name), "dataset.size": 8}
    result = hero_flwr.run(f"htfl-{preset}", out=tmp_path / "run", method__name="fd", **small | data | keys)
    assert (result.dataset, result.scenario, result.missing_scores) == (name, "static", 0)
    assert streams.load(result.folder / "stream").settings.pooled


@pytest.mark.parametrize(
    ("preset", "name", "tasks"), [("portability-domainnet", "domainnet", 2), (None, "camelyon17", 5)]
)
def test_domains_in_turn(built, tmp_path, preset, name, tasks):
    keys = {"dataset.name": name, "dataset.path": built(name), "dataset.size": 8, "model.name": "mlp"}
    stream = {"scenario": "domain-il", "partition": "dirichlet", "tasks": tasks, "clients": 2, "rounds": 1}
    keys |= {f"stream.{key}": value for key, value in stream.items()}
    result = hero_flwr.run(preset, out=tmp_path / "run", engine__name="inprocess", **keys)
    assert [task.domains for task in streams.load(result.folder / "stream").plan.tasks] == [(n,) for n in range(tasks)]
    assert result.missing_scores == 0


def test_real_tinyimagenet(samples):
    data = load("tinyimagenet", samples / "tinyimagenet")
    assert np.bincount(data.y[: data.train]).tolist() == [10] * 200
    assert np.bincount(data.y[data.train :]).tolist() == [3] * 200
    assert (data.class_names[0], data.class_names[-1], len(set(data.class_names))) == ("goldfish", "acorn", 200)
    colour = data.x[:, 0].mean(axis=(1, 2)) - data.x[:, 2].mean(axis=(1, 2))
    train, test = (
        np.array([colour[part][data.y[part] == label].mean() for label in range(200)])
        for part in (slice(data.train), slice(data.train, None))
    )
    assert np.corrcoef(train, test)[0, 1] > 0.3  # both splits number their classes alike


def test_real_pacs(samples):
    data = load("pacs", samples / "pacs", test_share=0.2)
    assert (data.domain_names, data.class_names) == (list(pacs.DOMAINS), list(pacs.CLASSES))
    assert np.bincount((data.domains * 7 + data.y)[data.train :]).tolist() == [2] * 28
