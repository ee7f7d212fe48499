"""Sphinx's settings."""

from docutils import nodes
from latex2mathml.converter import convert

import credal_sklearn

project = "credal_sklearn"
release = credal_sklearn.__version__
extensions = ["myst_parser", "sphinx.ext.autosummary", "numpydoc"]
exclude_patterns = ["results/*"]  # Tables that the pages include.
templates_path = ["_templates"]
default_role = "py:obj"

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
autodoc_typehints = "none"
numpydoc_show_class_members = False

html_theme = "furo"
html_title = project
html_show_copyright = False
html_static_path = ["_static"]
html_css_files = ["manual.css"]
html_math_renderer = "mathml"


def _typeset(display):
    def visit(translator, node):
        translator.body.append(convert(node.astext(), display=display))
        raise nodes.SkipNode

    return visit, None


def setup(app):
    # MathML needs no script from elsewhere, so the manual also works offline.
    app.add_html_math_renderer("mathml", _typeset("inline"), _typeset("block"))
