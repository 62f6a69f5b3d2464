"""Python's own syntax trees, in the form that tests/tools/echo_python.c prints ingot's.

`python_trees.py ECHO_PYTHON FILE...` names the files on which the two differ.
"""

import ast
import json
import re
import struct
import subprocess
import sys
import warnings
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
ENUMS = re.findall(
    r"typedef enum {(.*?)}\s*Ast", (ROOT / "src/triton/syntax/ast.h").read_text(), re.S
)
KINDS, OPERATORS = (re.findall(r"^    AST_(\w+),", body, re.M) for body in ENUMS)

# In the order of AstOperator.
PYTHON_OPERATORS = (
    "Add Sub Mult MatMult Div FloorDiv Mod Pow LShift RShift BitAnd BitOr BitXor UAdd USub Invert"
    " Not And Or Eq NotEq Lt LtE Gt GtE Is IsNot In NotIn ListComp SetComp DictComp GeneratorExp"
)
# The nodes that are nothing but their fields. One with a star is a list to be spliced in.
FIELDS = {
    "Attribute": "ATTRIBUTE value",
    "Subscript": "SUBSCRIPT value slice",
    "Slice": "SLICE lower upper step",
    "keyword": "KEYWORD value",
    "Starred": "STARRED value",
    "UnaryOp": "UNARY operand",
    "BinOp": "BINARY left right",
    "BoolOp": "LOGICAL *values",
    "IfExp": "CONDITIONAL test body orelse",
    "NamedExpr": "NAMED target value",
    "Lambda": "LAMBDA args body",
    "Name": "NAME",
    "Tuple": "TUPLE *elts",
    "List": "LIST *elts",
    "Set": "SET *elts",
    "comprehension": "CLAUSE target iter *ifs",
    "Module": "BLOCK *body",
    "Expr": "EXPRESSION value",
    "Assign": "ASSIGN *targets value",
    "AugAssign": "AUGMENTED target value",
    "AnnAssign": "ANNOTATED target annotation value",
    "If": "IF test body orelse",
    "For": "FOR target iter body orelse",
    "While": "WHILE test body orelse",
    "Return": "RETURN value",
    "Assert": "ASSERT test msg",
    "Pass": "PASS",
    "Break": "BREAK",
    "Continue": "CONTINUE",
    "Delete": "DELETE *targets",
    "With": "WITH body *items",
    "withitem": "PAIR optional_vars context_expr",
    "Try": "TRY body orelse finalbody *handlers",
    "TryStar": "TRY body orelse finalbody *handlers",
    "ExceptHandler": "HANDLER type body",
    "Import": "IMPORT *names",
}
# Where ingot's place is not Python's, or Python has none.
UNPLACED = {"BINARY", "AUGMENTED", "COMPARAND", "TUPLE", "BLOCK", "PAIR", "CLAUSE", "PARAMETERS"}


def make(kind, children=(), value=None, op="PLAIN", at=None):
    place = (at.lineno, at.col_offset) if hasattr(at, "lineno") and kind not in UNPLACED else None
    return kind, op, value, place, [convert(child) for child in children]


def operator(node):
    return OPERATORS[1 + PYTHON_OPERATORS.split().index(type(node).__name__)]


def constant(node):
    value = node.value
    if value is None or value is ...:
        return make("NONE" if value is None else "ELLIPSIS", at=node)
    if isinstance(value, int) and value < 2**64:
        return make("BOOL" if isinstance(value, bool) else "INTEGER", value=int(value), at=node)
    if isinstance(value, float):
        return make("REAL", value=struct.unpack("Q", struct.pack("d", value))[0], at=node)
    if isinstance(value, str) and not re.search("[\0\ud800-\udfff]", value):
        return make("STRING", value=value, at=node)
    return make("OTHER", at=node)


def parameters(node):
    def parameter(arg, op, default=None):
        return make("PARAMETER", [arg.annotation, default], arg.arg, op, arg)

    named = [(arg, "POSITIONAL_ONLY") for arg in node.posonlyargs]
    named += [(arg, "PLAIN") for arg in node.args]
    defaults = [None] * (len(named) - len(node.defaults)) + node.defaults
    found = [parameter(*pair, default) for pair, default in zip(named, defaults, strict=True)]
    found += [parameter(node.vararg, "REST")] if node.vararg else []
    for arg, default in zip(node.kwonlyargs, node.kw_defaults, strict=True):
        found.append(parameter(arg, "KEYWORD_ONLY", default))
    found += [parameter(node.kwarg, "KEYWORD_REST")] if node.kwarg else []
    return make("PARAMETERS", found)


def as_written(*nodes):
    return sorted(nodes, key=lambda node: (node.lineno, node.col_offset))


def irregular(node):
    match node:
        case ast.Constant():
            return constant(node)
        case ast.arguments():
            return parameters(node)
        case ast.JoinedStr():
            return make("FORMATTED", at=node)
        case ast.Call():
            return make("CALL", [node.func, *as_written(*node.args, *node.keywords)], at=node)
        case ast.Compare():
            pairs = zip(node.ops, node.comparators, strict=True)
            links = [make("COMPARAND", [right], op=operator(op)) for op, right in pairs]
            return make("COMPARE", [node.left, *links], at=node)
        case ast.Dict():
            pairs = zip(node.keys, node.values, strict=True)
            return make("DICT", [make("PAIR", pair) for pair in pairs], at=node)
        case object(generators=clauses) if not any(clause.is_async for clause in clauses):
            element = node.elt if hasattr(node, "elt") else make("PAIR", [node.key, node.value])
            return make("COMPREHENSION", [element, *clauses], op=operator(node), at=node)
        case ast.FunctionDef():
            children = [node.args, node.body, make("LIST", node.decorator_list), node.returns]
            return make("FUNCTION", children, node.name, at=node)
        case ast.ClassDef():
            bases = make("LIST", as_written(*node.bases, *node.keywords))
            children = [bases, node.body, make("LIST", node.decorator_list)]
            return make("CLASS", children, node.name, at=node)
        case ast.ImportFrom():
            return make("IMPORT", node.names, "." * node.level + (node.module or ""), at=node)
        case ast.alias():
            return make("ALIAS", [node.asname and make("NAME", value=node.asname)], node.name)
        case ast.Match():
            return make("OTHER", [case.body for case in node.cases], at=node)
    return make("OTHER", at=node)


def convert(node):
    if node is None or isinstance(node, tuple):
        return node
    if isinstance(node, list):
        return make("BLOCK", node)
    if type(node).__name__ not in FIELDS:
        return irregular(node)
    kind, *fields = FIELDS[type(node).__name__].split()
    children = []
    for field in fields:
        child = getattr(node, field.lstrip("*"))
        children += child if field[0] == "*" else [child]
    name = next(
        (getattr(node, key) for key in ("id", "attr", "arg", "name") if key in node._fields), None
    )
    return make(kind, children, name, operator(node.op) if hasattr(node, "op") else "PLAIN", node)


def first_difference(ours, theirs, lines):
    if ours is None or theirs is None:
        return None if ours is theirs else f"{ours} is not {theirs}"
    kind, op, value, line, column, children = ours
    kind = KINDS[kind]
    value = None if kind in ("OTHER", "FORMATTED") else value
    place = theirs[3] and (line, len(lines[line - 1][: column - 1].encode()))
    found = (kind, OPERATORS[op], value, place, len(children))
    wanted = (*theirs[:4], len(theirs[4]))
    if found != wanted:
        return f"line {line}: {found} is not {wanted}"
    pairs = zip(children, theirs[4], strict=True)
    return next(filter(None, (first_difference(*pair, lines) for pair in pairs)), None)


def difference(ours, source):
    """How a line of echo_python differs from Python's reading of those bytes, or None."""
    try:
        with warnings.catch_warnings(action="ignore"):
            theirs = ast.parse(source)
            if isinstance(ours, str):
                compile(theirs, "", "exec")  # some faults are found only here
    except (SyntaxError, ValueError) as error:
        return None if isinstance(ours, str) else f"Python refuses it: {error}"
    if isinstance(ours, str):
        return ours
    return first_difference(
        ours, convert(theirs), re.split("\r\n|\r|\n", source.decode("utf-8-sig"))
    )


def differences(program, paths):
    printed = subprocess.run([program, *paths], capture_output=True, check=True).stdout
    trees = map(json.loads, printed.split(b"\n")[:-1])
    found = {
        str(path): difference(tree, Path(path).read_bytes())
        for path, tree in zip(paths, trees, strict=True)
    }
    return {path: cause for path, cause in found.items() if cause}


if __name__ == "__main__":
    for path, cause in differences(sys.argv[1], sys.argv[2:]).items():
        print(f"{path}: {cause}")
