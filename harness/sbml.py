"""SBML levels 2 and 3, translated to the structure of a model file. Amounts count molecules."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import libsbml

from ..kernels.errors import InputError
from ..kernels.expressions import Call, Expr, Name, Number, names
from ..kernels.parser import KEYWORDS, parse
from .document import Origin, Place
from .sbml_math import as_text, number

MAX_FILE_BYTES = 50 * 2**20
# The Systems Biology Ontology's term for a species that stands for nothing.
_EMPTY_SET = 291


def read_sbml(path: Path) -> tuple[dict[str, Any], Origin]:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path}: the file is past the limit of {MAX_FILE_BYTES:,} bytes.")
    document = libsbml.readSBMLFromFile(str(path))
    for index in range(document.getNumErrors()):
        error = document.getError(index)
        if error.getSeverity() >= libsbml.LIBSBML_SEV_ERROR:
            detail = " ".join(error.getMessage().split())[-300:]
            raise InputError(
                f"{path}, line {max(error.getLine(), 1)}: this is not valid SBML: {detail} "
                "Export it again, as UTF-8."
            )
    if document.getLevel() < 2 or document.getModel() is None:
        raise InputError(f"{path}: this needs to hold a model in SBML level 2 or 3. Convert it.")
    translator = _Translator(document, str(path))
    return translator.data | {"name": path.stem}, Origin(str(path), translator.notes, False)


class _Translator:
    def __init__(self, document: Any, file: str) -> None:
        self.model = model = document.getModel()
        self.file = file
        self.notes: dict[Place, str] = {}
        self.data: dict[str, Any] = {
            "species": {},
            "parameters": {},
            "formulas": {},
            "reactions": [],
            "events": [],
        }
        self.functions = _by_id(model.getListOfFunctionDefinitions())
        self.species, self.reactions = (
            _by_id(model.getListOfSpecies()),
            _by_id(model.getListOfReactions()),
        )
        self.values = _by_id(model.getListOfCompartments()) | _by_id(model.getListOfParameters())
        self.references = _by_id(
            ref for reaction in self.reactions.values() for ref in _references(reaction)
        )
        self.rules = {rule.getVariable(): rule for rule in model.getListOfRules()}
        self.initials = {each.getSymbol(): each for each in model.getListOfInitialAssignments()}
        self.assigned = {
            a.getVariable() for e in model.getListOfEvents() for a in e.getListOfEventAssignments()
        }
        self.taken = {"t", *KEYWORDS, *self.species, *self.values}
        self.names = {
            key: self._fresh(key) if key in ("t", *KEYWORDS) else key
            for key in (*self.species, *self.values)
        }

        self._refuse_unsupported(document)
        for key, element in self.values.items():
            self._add_value(key, element)
        for key, element in self.species.items():
            self._add_species(key, element)
        self.locals = {key: self._add_locals(reaction) for key, reaction in self.reactions.items()}
        for key, rule in self.rules.items():
            with self._reading(rule, "the rule for", key, "formulas", self.names.get(key, "")):
                if key not in self.names:
                    raise InputError("only species, parameters and compartments may have rules.")
                self.data["formulas"][self.names[key]] = self._amount(
                    key, self._now(rule.getMath())
                )
        self._demote_constant_formulas()
        for reaction in self.reactions.values():
            self._add_reaction(reaction)
        for event in model.getListOfEvents():
            self._add_event(event)

    @contextmanager
    def _reading(self, element: Any, what: str, key: str, *place: str | int) -> Iterator[None]:
        where = f"{self.file}, line {element.getLine()}: {what}" + f" '{key}'" * bool(key)
        if place:
            self.notes[place] = where
        try:
            yield
        except RecursionError:
            raise InputError(
                f"{where}: this is defined through itself, or nests too deeply."
            ) from None
        except InputError as error:
            raise InputError(f"{where}: {error}") from None

    def _fresh(self, name: str) -> str:
        while name in self.taken:
            name += "_"
        self.taken.add(name)
        return name

    def _refuse_unsupported(self, document: Any) -> None:
        def refuse(element: Any, construct: str, fix: str) -> None:
            raise InputError(
                f"{self.file}, line {element.getLine()}: {construct} "
                "cannot be simulated exactly. " + fix
            )

        for index in range(document.getNumPlugins() if document.getLevel() > 2 else 0):
            package = document.getPlugin(index).getPackageName()
            if package != "l3v2extendedmath" and document.getPackageRequired(package):
                refuse(document, f"the SBML package '{package}'", "Flatten the model to core SBML.")
        for rule in self.model.getListOfRules():
            if not rule.isAssignment():
                kind = (
                    f"the rate rule for '{rule.getVariable()}'"
                    if rule.isRate()
                    else "an algebraic rule"
                )
                refuse(rule, kind, "Write it as reactions or an assignment rule.")
        for element in (self.model, *self.species.values()):
            if element.isSetConversionFactor():
                refuse(element, "a conversion factor", "Put it into the stoichiometry.")
        for key, reaction in self.reactions.items():
            if reaction.isSetFast() and reaction.getFast():
                refuse(reaction, f"the fast reaction '{key}'", "Give it a large finite rate.")
            for ref in _references(reaction):
                if ref.isSetStoichiometryMath() or ref.getId() in {
                    *self.rules,
                    *self.assigned,
                    *self.initials,
                } - {""}:
                    refuse(ref, f"the computed stoichiometry in '{key}'", "Give it as a number.")
        for event in self.model.getListOfEvents():
            delay = event.getDelay().getMath() if event.isSetDelay() else None
            if delay is not None and not (delay.isNumber() and delay.getValue() == 0):
                refuse(event, "an event with a delay", "Put the delay into its trigger.")
            if event.isSetPriority() and self.model.getNumEvents() > 1:
                refuse(
                    event,
                    "an event with a priority",
                    "Remove it: simultaneous events run in the file's order.",
                )

    def _compartment(self, key: str) -> str | None:
        """What a species' symbol is divided by, if it stands for a concentration."""
        species = self.species.get(key)
        if species is None or species.getHasOnlySubstanceUnits():
            return None
        compartment = self.values.get(species.getCompartment())
        return (
            None
            if compartment and compartment.getSpatialDimensionsAsDouble() == 0
            else species.getCompartment()
        )

    def _amount(self, key: str, text: str, at_start: bool = False) -> str:
        compartment = self._compartment(key)
        return f"({text} * {self._symbol(compartment, at_start)})" if compartment else text

    def _now(self, math: Any) -> str:
        return as_text(math, self._symbol, "t", self.functions)

    def _at_start(self, math: Any) -> str:
        return as_text(math, lambda key: self._symbol(key, True), "0", self.functions)

    def _symbol(self, key: str, at_start: bool = False) -> str:
        if key in self.references:
            return number(self.references[key].getStoichiometry())
        if key in self.reactions and not at_start:
            return self._law(self.reactions[key])
        if key not in self.names:
            raise InputError(f"'{key}' is not a species, parameter or compartment. Define it.")
        first = self._first(key) if at_start or key not in self.rules else ""
        # At the start, whatever can change later is replaced by its first value.
        changes = key in self.species or key in self.rules or key in self.assigned
        text = first if at_start and changes else self.names[key]
        compartment = self._compartment(key)
        return f"({text} / {self._symbol(compartment, at_start)})" if compartment else text

    def _first(self, key: str) -> str:
        """The initial value, which for a species is its amount."""
        if definition := self.rules.get(key) or self.initials.get(key):
            return self._amount(key, self._at_start(definition.getMath()), True)
        if species := self.species.get(key):
            if species.isSetInitialAmount():
                return number(species.getInitialAmount())
            if species.isSetInitialConcentration():
                size = self._symbol(species.getCompartment(), True)
                return f"({number(species.getInitialConcentration())} * {size})"
        elif self._is_set(element := self.values[key]):
            return number(
                element.getSize()
                if isinstance(element, libsbml.Compartment)
                else element.getValue()
            )
        raise InputError(f"'{key}' has no initial value. Give it one.")

    @staticmethod
    def _is_set(element: Any) -> bool:
        return (
            element.isSetSize()
            if isinstance(element, libsbml.Compartment)
            else element.isSetValue()
        )

    def _add_value(self, key: str, element: Any) -> None:
        # One with no value is refused only where it is used.
        if key not in self.rules and (
            self._is_set(element) or key in self.initials or key in self.assigned
        ):
            with self._reading(
                element, element.getElementName(), key, "parameters", self.names[key]
            ):
                self.data["parameters"][self.names[key]] = self._first(key)

    def _add_species(self, key: str, element: Any) -> None:
        if key in self.rules:
            return
        name = self.names[key]
        with self._reading(element, "the amount of species", key, "species", name):
            first = self._first(key)
            amount = parse(first, self.taken)
        if not self._reacts(key) and isinstance(amount, Number) and amount.value % 1:
            # No reaction changes it, so it need not be a count.
            self.data["parameters"][name] = first
        else:
            self.data["species"][name] = (
                amount.value if isinstance(amount, Number) else _snapped(first)
            )

    def _reacts(self, key: str) -> bool:
        species = self.species[key]
        placeholder = species.getSBOTerm() == _EMPTY_SET
        return not (species.getBoundaryCondition() or species.getConstant() or placeholder)

    def _add_locals(self, reaction: Any) -> dict[str, str]:
        law, scope = reaction.getKineticLaw(), {}
        with self._reading(reaction, "reaction", reaction.getId()):
            if law is None:
                raise InputError("it has no kinetic law. Add one.")
            for index in range(law.getNumParameters()):
                parameter = law.getParameter(index)
                name = scope[parameter.getId()] = self._fresh(
                    f"{reaction.getId()}_{parameter.getId()}"
                )
                if not parameter.isSetValue():
                    raise InputError(f"'{parameter.getId()}' has no value. Give it one.")
                self.data["parameters"][name] = number(parameter.getValue())
        return scope

    def _demote_constant_formulas(self) -> None:
        """A rule of constants is a derived parameter, and need not be recorded."""
        formulas, parameters = self.data["formulas"], self.data["parameters"]
        fixed = parameters.keys() - {self.names.get(key) for key in self.assigned}
        uses = {}
        for key in self.rules.keys() & self.values.keys():
            with self._reading(self.rules[key], "the rule for", key):
                uses[self.names[key]] = names(parse(formulas[self.names[key]], self.taken))
        while ready := [name for name in formulas if name in uses and uses[name] <= fixed]:
            for name in ready:
                parameters[name] = formulas.pop(name)
                self.notes["parameters", name] = self.notes["formulas", name]
                fixed.add(name)

    def _law(self, reaction: Any) -> str:
        scope = self.locals[reaction.getId()]
        math = reaction.getKineticLaw().getMath()
        return as_text(math, lambda key: scope.get(key) or self._symbol(key), "t", self.functions)

    def _add_reaction(self, reaction: Any) -> None:
        reactions = self.data["reactions"]
        with self._reading(reaction, "reaction", reaction.getId(), "reactions", len(reactions)):
            law = self._law(reaction)
            if reaction.getReversible() and self._is_difference(parse(law, self.taken)):
                raise InputError(
                    "a reversible reaction's law is a net rate, which cannot be simulated exactly. "
                    "Split it into a forward and a backward reaction."
                )
            self._refuse_empty_sources(reaction, law)
            sides = map(self._side, (reaction.getListOfReactants(), reaction.getListOfProducts()))
            reactions.append({"equation": " -> ".join(sides), "propensity": law})

    def _refuse_empty_sources(self, reaction: Any, law: str) -> None:
        """SBML would take such a reactant below 0, and we would silently never fire."""
        read, pending = set(), [law]
        while pending:
            fresh = names(parse(pending.pop(), self.taken)) - read
            read |= fresh
            pending += [
                self.data["formulas"][name] for name in fresh & self.data["formulas"].keys()
            ]
        for key in (ref.getSpecies() for ref in reaction.getListOfReactants()):
            name = self.names.get(key)
            if self.data["species"].get(name) == 0 and self._reacts(key) and name not in read:
                raise InputError(
                    f"it uses up '{key}', which starts at 0 and is not in its kinetic law. If that "
                    'stands for a source, give it boundaryCondition="true".'
                )

    def _is_difference(self, expr: Expr) -> bool:
        if isinstance(expr, Name) and (formula := self.data["formulas"].get(expr.name)):
            return self._is_difference(parse(formula, self.taken))
        if not isinstance(expr, Call):
            return isinstance(expr, Number) and expr.value < 0
        inner = {"*": expr.args, "+": expr.args, "/": expr.args[:1], "if": expr.args[1:]}.get(
            expr.op, ()
        )
        return expr.op in ("-", "neg") or any(map(self._is_difference, inner))

    def _side(self, references: Any) -> str:
        counts: Counter[str] = Counter()
        for ref in references:
            key, count = ref.getSpecies(), ref.getStoichiometry()
            if key not in self.species:
                raise InputError(f"'{key}' is not a species. Define it.")
            if not self._reacts(key):
                continue
            if not (count >= 0 and count % 1 == 0):
                raise InputError(f"the stoichiometry of '{key}' is {count:g}. Give a whole number.")
            counts[self.names[key]] += int(count)
        return " + ".join(f"{n} {name}".removeprefix("1 ") for name, n in (+counts).items()) or "0"

    def _add_event(self, event: Any) -> None:
        events, trigger = self.data["events"], event.getTrigger()
        if trigger is None or trigger.getMath() is None:
            return
        with self._reading(event, "event", event.getId(), "events", len(events)):
            targets = {
                each.getVariable(): each.getMath() for each in event.getListOfEventAssignments()
            }
            values = {}
            for key, math in targets.items():
                if key not in self.names or self._compartment(key) in targets:
                    raise InputError(
                        f"setting '{key}' here is not supported. "
                        "Set amounts, parameters or compartments."
                    )
                value = self._amount(key, self._now(math))
                values[self.names[key]] = (
                    _snapped(value)
                    if self._compartment(key) and self.names[key] in self.data["species"]
                    else value
                )
            events.append(
                {
                    "when": self._now(trigger.getMath()),
                    "set": values,
                    "fires_at_start": not trigger.getInitialValue(),
                    "reads_trigger_state": event.getUseValuesFromTriggerTime(),
                    "persistent": trigger.getPersistent(),
                }
            )


def _by_id(elements: Any) -> dict[str, Any]:
    return {element.getId(): element for element in elements if element.getId()}


def _references(reaction: Any) -> list[Any]:
    return [*reaction.getListOfReactants(), *reaction.getListOfProducts()]


def _snapped(text: str) -> str:
    """A concentration times a volume may miss a whole number by rounding alone."""
    nearest = f"floor({text} + 0.5)"
    return f"if(abs({text} - {nearest}) <= 1e-12 * {nearest}, {nearest}, {text})"
