/// Conversion between generated types and `Value`.
extension PythonSupport {
    static let conversion: String = #"""
        _T = TypeVar("_T")
        _P = TypeVar("_P")
        _R = TypeVar("_R")
        _D = TypeVar("_D", bound="_Declared")


        class Absent(enum.Enum):
            """A field that is left out, where None would stand for null."""

            ABSENT = enum.auto()

            def __bool__(self) -> Literal[False]:
                return False


        ABSENT: Literal[Absent.ABSENT] = Absent.ABSENT


        class Mismatch(appkinetics.Error):
            """Another app sent a value that does not have the type which the definition gives it."""

            delivered = "yes"

            def __init__(self, problem: str, path: str = "") -> None:
                place = f" at {path}" if path else ""
                advice = f"Check that both apps follow the same definition of {SERVICE_ID}@{SERVICE_VERSION}."
                super().__init__(f"The value{place} {problem}. {advice}")
                self.problem = problem
                self.path = path
                """Where in the value, as in `.notes[2].title`. It is empty for the whole."""


        class _Coding(Generic[_T]):
            def __init__(self, encode: Callable[[_T], Value], decode: Callable[[Value], _T]) -> None:
                self.encode = encode
                self.decode = decode

            def array(self) -> _Coding[list[_T]]:
                def decode(value: Value) -> list[_T]:
                    if not isinstance(value, list):
                        raise Mismatch("must be an array")
                    return [self.part(element, f"[{index}]") for index, element in enumerate(value)]

                return _Coding(lambda elements: [self.encode(element) for element in elements], decode)

            def nullable(self) -> _Coding[_T | None]:
                return _Coding(
                    lambda content: None if content is None else self.encode(content),
                    lambda value: None if value is None else self.decode(value),
                )

            def part(self, value: Value, step: str) -> _T:
                try:
                    return self.decode(value)
                except Mismatch as mismatch:
                    raise Mismatch(mismatch.problem, step + mismatch.path) from None

            def message(self, value: Value) -> _T:
                """As a whole message, null also stands for an object with no fields."""
                try:
                    return self.decode(value)
                except Mismatch:
                    if value is not None:
                        raise
                return self.decode({})

            def take(self, fields: dict[str, Value], key: str) -> _T:
                if key not in fields:
                    raise Mismatch("is missing", "." + key)
                return self.part(fields.pop(key), "." + key)

            def take_or_none(self, fields: dict[str, Value], key: str) -> _T | None:
                return self.take(fields, key) if key in fields else None

            def take_or_absent(self, fields: dict[str, Value], key: str) -> _T | Absent:
                return self.take(fields, key) if key in fields else ABSENT

            def put(self, fields: dict[str, Value], key: str, content: _T) -> None:
                fields[key] = self.encode(content)

            def put_or_none(self, fields: dict[str, Value], key: str, content: _T | None) -> None:
                self.put_or_absent(fields, key, ABSENT if content is None else content)

            def put_or_absent(self, fields: dict[str, Value], key: str, content: _T | Absent) -> None:
                if isinstance(content, Absent):
                    fields.pop(key, None)
                else:
                    self.put(fields, key, content)


        class _Declared(Protocol):
            @classmethod
            def from_wire(cls, value: Value) -> Self: ...

            def to_wire(self) -> Value: ...


        class _Choice(enum.StrEnum):
            @classmethod
            def from_wire(cls, value: Value) -> Self:
                try:
                    return cls(_STR.decode(value))
                except ValueError:
                    raise Mismatch("is not one of the definition's choices") from None

            def to_wire(self) -> Value:
                return str(self)


        def _declared(kind: type[_D]) -> _Coding[_D]:
            return _Coding(kind.to_wire, kind.from_wire)


        def _check_none_is_left(fields: dict[str, Value]) -> None:
            if fields:
                raise Mismatch("has a field that the definition does not allow")


        def _exactly(kind: type[_T], value: Value, name: str) -> _T:
            # Python counts a boolean as an integer, and a definition does not.
            if not isinstance(value, kind) or isinstance(value, bool) != (kind is bool):
                raise Mismatch("must be " + name)
            return value


        def _number(value: Value) -> float:
            return value if isinstance(value, float) else float(_exactly(int, value, "a number"))


        def _object(value: Value) -> dict[str, Value]:
            if not isinstance(value, dict):
                raise Mismatch("must be an object")
            return value


        _VALUE: _Coding[Value] = _Coding(lambda value: value, lambda value: value)
        _BOOL: _Coding[bool] = _Coding(_VALUE.encode, lambda value: _exactly(bool, value, "a boolean"))
        _INT: _Coding[int] = _Coding(_VALUE.encode, lambda value: _exactly(int, value, "an integer"))
        _FLOAT: _Coding[float] = _Coding(float, _number)
        _STR: _Coding[str] = _Coding(_VALUE.encode, lambda value: _exactly(str, value, "a string"))
        _BYTES: _Coding[bytes] = _Coding(_VALUE.encode, lambda value: _exactly(bytes, value, "bytes"))
        _DICT: _Coding[dict[str, Value]] = _Coding(_VALUE.encode, _object)
        """#
}
