"""Base class of the objects in a model file, which stores only their tags and declared fields.

    @dataclass
    class PCA(Serializable, tag="pca"):     the tag identifies the class in files, even if renamed
        dims: Count = 2                     a parameter
        mean_: np.ndarray = learned()       absent until `fit` sets it

Tags and field names are part of the file format: a rename needs a step in storage/migrations/.
"""

from dataclasses import dataclass, field, fields
from functools import cache
from typing import Any, ClassVar

from common.errors import InputError
from common.models.params import describe_annotation, get_annotations, matches_type_hint

CLASSES_BY_TAG: dict[str, type["Serializable"]] = {}  # the only classes that loading may create


def learned(optional: bool = False, saved: bool = True) -> Any:
    return field(
        init=False, repr=False, compare=False, metadata={"optional": optional, "saved": saved}
    )


@dataclass(eq=False)
class Serializable:
    tag: ClassVar[str]

    def __init_subclass__(cls, tag: str | None = None, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        cls.tag = tag or cls.__name__
        CLASSES_BY_TAG[cls.tag] = cls

    def get_parameter_values(self) -> dict[str, Any]:
        return {spec.name: getattr(self, spec.name) for spec in fields(self) if spec.init}

    def get_learned_values(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name.endswith("_")}

    def get_saved_values(self) -> dict[str, Any]:
        unsaved_names = {spec.name for spec in fields(self) if not spec.metadata.get("saved", True)}
        return {
            name: value
            for name, value in self.get_learned_values().items()
            if name not in unsaved_names
        }

    def find_missing_fields(self) -> list[str]:
        cls: type = type(self)
        return sorted(_get_required_fields(cls) - vars(self).keys())

    def validate_fields(self) -> None:
        """Raise InputError if a required field is missing or a value violates its annotation.

        Subclasses add checks where invalid values could cause an infinite loop.
        """
        if missing_names := self.find_missing_fields():
            raise InputError(f"the stored {self.tag} lacks {missing_names[0]}")
        for name, hint in get_annotations(type(self)).items():
            if name in vars(self) and not matches_type_hint(hint, vars(self)[name]):
                raise InputError(
                    f"{name} of the stored {self.tag} is not {describe_annotation(hint)}"
                )


@cache
def _get_required_fields(cls: type) -> frozenset[str]:
    return frozenset(spec.name for spec in fields(cls) if not spec.metadata.get("optional"))
