import pytest
import torch

from hero_flwr import InputError, loader

pytestmark = pytest.mark.usefixtures("no_pages")


@pytest.mark.parametrize("method", ["fedavg", "fedproto"])
@pytest.mark.parametrize("normalize", [True, False])
def test_models_reproduce_the_logged_scores(run, method, normalize):
    result = run(method__name=method)
    models = [result.model(client, normalize=normalize) for client in range(4)]
    assert not any(module.training for model in models for module in model.modules())
    for row in result.scores.query("stage == 1").itertuples():
        batches = loader(result.folder, row.client, row.task, "test", normalize=not normalize)
        hits = torch.cat([models[row.client](x).argmax(1) == y for x, y in batches])
        assert 100 * hits.double().mean().item() == pytest.approx(row.score)


def test_a_result_has_items_and_a_view_for_notebooks(run):
    result = run()
    assert result["afa"] == result.afa
    assert "b10" in result
    html = result._repr_html_()
    assert f"{result.afa:.2f}" in html
    assert html.count("src=") == html.count('src="data:image/png') == 1
    assert "<style" not in html
    with pytest.raises(InputError, match=r"client=4 .* from 0 to 3"):
        result.model(4)
