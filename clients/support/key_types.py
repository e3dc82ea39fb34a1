"""The types of scenario keys, and markers for `Annotated` that say how a value may be written."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, Union, get_args

from pydantic import (
    BeforeValidator,
    Discriminator,
    Field,
    GetPydanticSchema,
    Tag,
    ValidationError,
    WrapValidator,
)

from clients.support.sections import (
    PLUGIN,
    TAG_MARK,
    KeyFault,
    Section,
    choose,
    choose_or_plugin,
    is_plugin,
)

Count = Annotated[int, Field(ge=1, le=10**9)]
Seed = Annotated[int, Field(ge=0, lt=2**63)]
Positive = Annotated[float, Field(gt=0, le=1e100)]
NonNegative = Annotated[float, Field(ge=0, le=1e100)]
Probability = Annotated[float, Field(ge=1e-12, lt=1)]
PluginName = Annotated[str, Field(pattern=PLUGIN)]

ANY_CASE = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)
ONE_OR_SEVERAL = GetPydanticSchema(
    lambda several, handler: BeforeValidator(
        lambda value: value if isinstance(value, list | tuple) else [value],
        json_schema_input_type=several | get_args(several)[0],
    ).__get_pydantic_core_schema__(several, handler)
)
"""The marker of a list or tuple that may also be written as its one item."""


def described(description: str) -> WrapValidator:
    """Return a marker that gives a union one error message, and not one for each member."""

    def validate(value: Any, handler: Any) -> Any:
        try:
            return handler(value)
        except ValidationError:
            raise ValueError(f"should be {description}, not {str(value)[:40]}") from None

    return WrapValidator(validate)


def one_of(*words: str, or_plugin: bool = False, known: Callable[[Any], str] | None = None) -> Any:
    """Return the marker of one of these words. `known` finds it, where it has other spellings."""

    def chosen(value: Any) -> str:
        if or_plugin and is_plugin(value):
            return value
        return choose(value, (*words, *["file.py:name"] * or_plugin), "value")

    listed: Any = Literal[words] | PluginName if or_plugin else Literal[words]
    return _read_as(Annotated[listed, BeforeValidator(known or chosen)])


def by_form(form_of: Callable[[Any], str], **forms: Any) -> Any:
    """Return the marker of a union, in which a function names the member that a value belongs to."""
    tagged = tuple(Annotated[form, Tag(TAG_MARK + name)] for name, form in forms.items())
    return _read_as(Annotated[Union[tagged], Discriminator(lambda v: TAG_MARK + form_of(v))])  # noqa: UP007


def by_kind(*sections: type[Section], plugin: type[Section] | None = None) -> Any:
    """Return the marker of a mapping whose `kind` picks the section. The bare kind stands for it too."""
    kinds = {k: each for each in sections for k in get_args(each.model_fields["kind"].annotation)}

    def known(kind: Any) -> str:
        return choose_or_plugin(kind, kinds) if plugin else choose(kind, kinds, "kind")

    def spell_out(value: Any) -> Any:
        if isinstance(value, Section):
            return value
        if not isinstance(value, dict):
            return {"kind": known(value)}
        if "kind" not in value:
            raise ValueError(f"needs a kind. Choose from: {', '.join(kinds)}.")
        try:
            return value | {"kind": known(value["kind"])}
        except ValueError as error:
            raise KeyFault("kind", str(error)) from None

    def section_of(value: Any) -> str:
        found: Any = type(value) if isinstance(value, Section) else kinds.get(value["kind"], plugin)
        return found.__name__

    sections += (plugin,) if plugin else ()
    written: Any = Union[(*sections, Literal[tuple(kinds)], *[PluginName] * bool(plugin))]
    picked = by_form(section_of, **{section.__name__: section for section in sections})
    return _read_as(Annotated[Section, picked, BeforeValidator(spell_out, written)])


def _read_as(annotation: Any) -> GetPydanticSchema:
    return GetPydanticSchema(lambda _, handler: handler.generate_schema(annotation))
