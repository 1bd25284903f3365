import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist

import gpufer
from gpufer import BlockScaler, GpuferError
from tests.classify import corpus


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return corpus.write(tmp_path_factory.mktemp("scaler") / "f.h5", *corpus.design())


def test_each_part_is_centred_with_a_mean_squared_distance_of_one(path):
    scaler = BlockScaler()
    scaled = scaler.fit_transform(gpufer.load(path)[0])
    assert scaled.dtype == np.float32
    np.testing.assert_allclose(scaled.mean(0), 0, atol=1e-5)
    parts = [scaled[:, columns] for columns in scaler.layout_.parts().values()]
    assert [cdist(p, p, "sqeuclidean").mean() for p in parts] == pytest.approx([1] * 7, rel=1e-4)


@pytest.mark.parametrize(
    "choice", [{}, {"blocks": "motion"}, {"blocks": ["head", "phog_top"], "regions": ["mouth"]}]
)
def test_it_scales_a_datasets_items_as_it_scales_x(path, choice):
    X = gpufer.load(path, **choice)[0]
    scaler = BlockScaler(**choice).fit(X)
    plain = gpufer.FeatureDataset(path, **choice)
    item = gpufer.FeatureDataset(path, transform=scaler, **choice)[5]
    assert item.keys() == plain[5].keys() and item["id"] == plain[5]["id"]
    assert {name: item[name].shape for name in plain.blocks} == plain.blocks
    flat = torch.cat([item[name].flatten() for name in plain.blocks])
    torch.testing.assert_close(flat, torch.from_numpy(scaler.transform(X)[5]))


def test_it_scales_fewer_blocks_but_refuses_other_regions(path):
    scaler = BlockScaler().fit(gpufer.load(path)[0])
    whole = gpufer.FeatureDataset(path, transform=scaler)[0]
    fewer = gpufer.FeatureDataset(path, blocks=["flow"], transform=scaler)[0]
    assert torch.equal(fewer["flow"], whole["flow"])
    with pytest.raises(GpuferError, match="the same blocks= and regions="):
        gpufer.FeatureDataset(path, regions=["mouth"], transform=scaler)[0]
    ordered = BlockScaler(regions=["mouth", "nose"])
    ordered.fit(gpufer.load(path, regions=ordered.regions)[0])
    with pytest.raises(GpuferError, match="fitted with regions="):
        gpufer.FeatureDataset(path, regions=["nose", "mouth"], transform=ordered)


@pytest.mark.parametrize(
    "choice",
    [
        {"blocks": "phog_top"},
        {"blocks": ["phog_top", "flow"]},
        {"regions": ["mouth", "face"]},
        {"blocks": ["phog_top", "head"], "regions": "nose"},
    ],
)
def test_the_width_tells_what_load_was_given(path, choice):
    X = gpufer.load(path, **choice)[0]
    assert np.array_equal(BlockScaler().fit_transform(X), BlockScaler(**choice).fit_transform(X))


def test_a_width_that_other_features_share_is_plain_and_says_so(caplog):
    X = np.random.default_rng(0).normal(size=(9, 1536))
    assert list(BlockScaler().fit(X).layout_.shapes) == ["features"]
    assert "blocks=['flow', 'shape']" in caplog.text
