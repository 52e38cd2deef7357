"""From unoptimised IR to an object file for the target."""

import re
from collections.abc import Collection
from typing import Any

from llvmlite import binding

from chiedge_export.compiler.targets import Target
from chiedge_runtime.errors import ChiedgeError

# The process that loads the library has the C library's memset, sinf and the like, but not these.
NEEDS_NUMBA = re.compile(r"_?(numba|NRT|Py)")


def _machine(target: Target) -> Any:
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    try:
        family = binding.Target.from_triple(target.triple)
    except RuntimeError as error:
        raise ChiedgeError(f"this llvmlite cannot make code for {target.triple}") from error
    features = ",".join(f"+{name}" for name in target.features)
    # Naming the CPU here would switch on extensions that the loader does not check for.
    return family.create_target_machine("", features, opt=3, reloc="pic", codemodel="small")


def machine_code(text: str, exported: Collection[str], target: Target) -> bytes:
    """Inline everything into the `exported` functions, and optimise them."""
    machine = _machine(target)
    text = re.sub(r"\bnoinline\b", "alwaysinline", text)
    text = re.sub(r"^(define .*) \{$", rf'\1 "tune-cpu"="{target.cpu}" {{', text, flags=re.M)
    module = binding.parse_assembly(text)
    module.triple, module.data_layout = target.triple, str(machine.target_data)
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name not in exported:
            value.linkage = "internal"
    module.verify()
    options = binding.create_pipeline_tuning_options(speed_level=3)
    options.loop_vectorization, options.slp_vectorization = True, False  # as in numba's JIT
    passes = binding.create_pass_builder(machine, options)
    passes.getModulePassManager().run(module, passes)
    for value in (*module.functions, *module.global_variables):
        if value.is_declaration and NEEDS_NUMBA.match(value.name):
            raise ChiedgeError(f"a kernel uses {value.name}, which exists only beside numba")
    code: bytes = machine.emit_object(module)
    return code
