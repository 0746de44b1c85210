"""Specs: questions in business terms, which the proxy compiles into SQL and then reviews like any other."""

from sqlweir_policy.spec.compile import Compiled, compile_spec
from sqlweir_policy.spec.decode import decode_spec
from sqlweir_policy.spec.json_schema import SPEC_HELP, spec_schema
from sqlweir_policy.spec.meta import SpecMeta
from sqlweir_policy.spec.model import Spec
from sqlweir_policy.spec.projection import Overview, overview

__all__ = [
    "SPEC_HELP",
    "Compiled",
    "Overview",
    "Spec",
    "SpecMeta",
    "compile_spec",
    "decode_spec",
    "overview",
    "spec_schema",
]
