"""The import-linter contract that keeps methods apart. pyproject.toml configures it, and `lint-imports` runs it.

A method is spread over `methods`, `strategies` and `clients` under one name. The built-in contracts cannot say that
`clients.x` may import `methods.x` but not `methods.y`, because their wildcards do not refer to each other.
"""

from importlinter import Contract, ContractCheck, fields, output


class SeparateMethods(Contract):
    """Within `packages`, a method's modules are imported only by that method, and by those that have it as a base.

    Each of `bases` reads `method -> base`, where `*` stands for every method and for `families`.
    """

    packages = fields.ListField(subfield=fields.StringField())
    bases = fields.ListField(subfield=fields.StringField())

    def check(self, graph, verbose):
        owners = {
            module: module.removeprefix(f"{package}.").partition(".")[0]
            for package in self.packages
            for module in graph.find_descendants(package)
        }
        problems, unused = [], set(self.bases)
        for importer, owner in sorted(owners.items()):
            for imported in sorted(graph.find_modules_directly_imported_by(importer) & owners.keys()):
                other = owners[imported]
                if other in (owner, "base", "families"):
                    continue
                allowing = {f"{owner} -> {other}", f"* -> {other}"}.intersection(self.bases)
                unused -= allowing
                if not allowing:
                    problems.append(
                        f"{importer} imports {imported}. Move what they share to families/, "
                        f'or add "{owner} -> {other}" to the bases in pyproject.toml.'
                    )
        problems += [f'No import needs the base "{base}". Remove it from pyproject.toml.' for base in sorted(unused)]
        return ContractCheck(kept=not problems, metadata={"problems": problems})

    def render_broken_contract(self, check):
        for problem in check.metadata["problems"]:
            output.print_error(problem, bold=False)
