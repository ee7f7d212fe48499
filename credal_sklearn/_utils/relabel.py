"""The path of `ConsecutiveLabels` in models that 0.2.0 stored."""

from .._meta.relabel import ConsecutiveLabels as ConsecutiveLabels
