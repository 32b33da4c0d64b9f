"""The values behind `${VARIABLE}` in `env`. They live in memory only."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping

from ..errors import ConfigError
from ..model.secrets import variable_in
from ..transport import Prompt


class Secrets:
    def __init__(self) -> None:
        self._typed: dict[str, str] = {}
        self.hidden: set[str] = set()  # each value that `resolve` has given so far
        self.needed = True  # not for stopping trials

    async def require(self, envs: Iterable[Mapping[str, str]], prompt: Prompt | None) -> None:
        """Raises unless each variable that they name is set, or typed in now."""
        for env in envs:
            if prompt:
                await self._ask_for_missing(env, prompt)
            self.resolve(env)

    async def _ask_for_missing(self, env: Mapping[str, str], prompt: Prompt) -> None:
        for value in env.values() if self.needed else ():
            variable = variable_in(value)
            if variable and variable not in os.environ and variable not in self._typed:
                self._typed[variable] = await prompt(f"{variable} is not set. Its value: ", False)

    def resolve(self, env: Mapping[str, str]) -> tuple[dict[str, str], list[str]]:
        """The variables as trials get them, and the values to hide in their logs."""
        resolved, hidden = dict(env), []
        for name, value in env.items() if self.needed else ():
            if variable := variable_in(value):
                secret = os.environ.get(variable, self._typed.get(variable))
                if secret is None:
                    raise ConfigError(
                        f"`env`: {name} is to be read from the variable {variable}, which is not "
                        f"set here. Run `export {variable}=...` first."
                    )
                resolved[name] = secret
                hidden.append(secret)
        self.hidden.update(hidden)
        return resolved, hidden
