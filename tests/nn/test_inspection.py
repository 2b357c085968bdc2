import numpy as np
import pytest

from scratchnet import Tensor, nn


def test_summary_lists_shapes_and_counts_and_leaves_the_model_alone():
    model = nn.Sequential(nn.Conv2d(1, 4, 3), nn.BatchNorm(4), nn.Flatten(), nn.Linear(400, 3))
    model[0].weight.requires_grad = False
    before = model.state_dict()
    assert nn.summary(model, (2, 1, 12, 12)).splitlines() == [
        "layer  type       output          parameters",
        "0      Conv2d     (2, 4, 10, 10)          40",
        "1      BatchNorm  (2, 4, 10, 10)           8",
        "2      Flatten    (2, 400)                 0",
        "3      Linear     (2, 3)               1,203",
        "1,251 parameters, 1,215 of them trainable",
    ]
    np.testing.assert_equal(model.state_dict(), before)
    assert model[1].training


def test_the_drawn_graph_has_a_box_for_each_node_and_points_right():
    x = Tensor(np.ones(2, np.float32), requires_grad=True)
    y = (x * x + x).sum()
    boxes = [text for text in nn.draw_graph(y, x=x, y=y).axes[0].texts if text.get_text()]
    boxes.sort(key=lambda box: box.get_position())
    assert [box.get_text() for box in boxes] == ["x\n(2,)", "multiply\n(2,)", "add\n(2,)", "y = sum\n()"]
    with pytest.raises(ValueError, match="no graph"):
        nn.draw_graph(y.detach())
