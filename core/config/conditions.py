"""The `when` of an alert rule: a condition over a queue's figures, some of which may be unknown."""

import ast
from collections import Counter
from collections.abc import Mapping
from difflib import get_close_matches
from functools import lru_cache
from typing import get_args

from simpleeval import InvalidExpression, SimpleEval

from watchbill.core.job import HoldReason
from watchbill.core.status import QueueStatus

MAX_LENGTH = 1000
MAX_DEPTH = 50

_FUNCTIONS = {"abs": abs, "min": min, "max": max}
_SYNTAX = (
    *(ast.BoolOp, ast.boolop, ast.UnaryOp, ast.Not, ast.USub, ast.BinOp, ast.Add, ast.Sub, ast.Mult, ast.Div),
    *(ast.Compare, ast.cmpop, ast.Constant, ast.Name, ast.Load, ast.Subscript, ast.Call),
)


class Condition:
    """Raises ValueError for text that could never be evaluated."""

    def __init__(self, text: str) -> None:
        if len(text) > MAX_LENGTH:
            raise ValueError(f"a condition may have at most {MAX_LENGTH} characters")
        try:
            self._tree = ast.parse(" ".join(text.splitlines()).strip(), mode="eval").body
        except SyntaxError as error:
            raise ValueError(f'{error.msg} in {text!r}; write a condition such as "depth > 100"') from None
        _check_syntax(self._tree, 0)
        self.names = _names(self._tree)
        for name in self.names:
            _check_name(name, list(QueueStatus.model_fields))
        _check_types(self._tree)

    def holds(self, figures: Mapping[str, object]) -> bool:
        """True only if the known figures settle it: `a or b` needs one of them, `a and b` both."""
        return _truth(self._tree, figures) is True

    def is_unknown(self, figures: Mapping[str, object]) -> bool:
        return _truth(self._tree, figures) is None


@lru_cache(maxsize=1024)
def condition(text: str) -> Condition:
    return Condition(text)


def _names(tree: ast.AST) -> list[str]:
    found = (node.id for node in ast.walk(tree) if isinstance(node, ast.Name))
    return [name for name in dict.fromkeys(found) if name not in _FUNCTIONS]


def _check_name(name: object, known: list[str]) -> None:
    if name not in known:
        nearest = get_close_matches(str(name).lower(), known, 1, 0.5)
        hint = f"did you mean {nearest[0]}?" if nearest else f"use one of {', '.join(known)}"
        raise ValueError(f"unknown name {name!r}; {hint}")


def _check_syntax(node: ast.AST, depth: int) -> None:
    if depth > MAX_DEPTH:
        raise ValueError(f"a condition may nest at most {MAX_DEPTH} deep")
    if not isinstance(node, _SYNTAX):
        raise ValueError("a condition may use only names, numbers, + - * /, comparisons, and, or, not, abs, min, max")
    if isinstance(node, ast.Subscript):
        _check_name(getattr(node.slice, "value", ast.unparse(node.slice)), list(get_args(HoldReason)))
    for child in ast.iter_child_nodes(node):
        _check_syntax(child, depth + 1)


def _check_types(node: ast.expr) -> None:
    """Try every branch on a specimen, so that `depth > "5"` fails now and not during an incident."""
    if isinstance(node, ast.BoolOp):
        for branch in node.values:
            _check_types(branch)
        return
    specimen = {name: 1 if value is None else value for name, value in QueueStatus(connection="", queue="")}
    try:
        _evaluate(node, specimen)
    except (TypeError, InvalidExpression) as error:
        raise ValueError(f"{ast.unparse(node)!r} cannot be evaluated: {error}") from None


def _truth(node: ast.expr, figures: Mapping[str, object]) -> bool | None:
    if isinstance(node, ast.BoolOp):
        decisive = isinstance(node.op, ast.Or)
        branches = [_truth(branch, figures) for branch in node.values]
        if decisive in branches:
            return decisive
        return None if None in branches else not decisive
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
        inner = _truth(node.operand, figures)
        return None if inner is None else not inner
    if any(figures.get(name) is None for name in _names(node)):
        return None
    return _evaluate(node, figures)


def _evaluate(node: ast.expr, figures: Mapping[str, object]) -> bool | None:
    # A reason that holds no job counts as 0.
    names = {name: Counter(value) if isinstance(value, dict) else value for name, value in figures.items()}
    try:
        return bool(SimpleEval(names=names, functions=_FUNCTIONS).eval("", previously_parsed=node))
    except ArithmeticError:
        return None
