import pytest

SCHEMA = "f(Tensor self, Tensor(a!) seen) -> Tensor"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("- {func: 'F'  # why\n  }", "- {func: 'F', autogen: f.functional  # why\n  }"),
        ("- {func: 'F',  # why\n  }", "- {func: 'F', autogen: f.functional,  # why\n  }"),
        ('[{"func": "F"}]', '[{"func": "F", "autogen": "f.functional"}]'),
        ("- func: F\n  autogen: [\n  ]", "- func: F\n  autogen: [\n  f.functional]"),
        ("- func: F\n  autogen: >\n\n", "- func: F\n  autogen: f.functional\n\n"),
        ("- func: F\n  autogen: &a ''", "- func: F\n  autogen: f.functional"),
        ("- func: F\n  autogen:\n    ~", "- func: F\n  autogen:\n    f.functional"),
        (
            "- func: F\n  autogen: [\n    'f.out',\n  ]",
            "- func: F\n  autogen: [\n    'f.out', f.functional,\n  ]",
        ),
        (
            "- func: F\n  autogen:\n  -\n    f.out",
            "- func: F\n  autogen:\n  -\n    f.out\n  - f.functional",
        ),
    ],
)
def test_an_item_is_added_in_any_layout(lint, tmp_path, before, after):
    assert lint(before.replace("F", SCHEMA).encode(), fix=True).findings == []
    assert (tmp_path / "ops.yaml").read_text() == after.replace("F", SCHEMA)
