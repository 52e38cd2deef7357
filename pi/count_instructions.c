/* A qemu plugin that counts the guest's instructions. Each time the guest calls getppid, it writes
 * the count so far to stderr. Debian ships no header for plugins, so what it uses is declared here.
 */
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>

enum { GETPPID = 173, NO_REGISTERS = 0 };

size_t qemu_plugin_tb_n_insns(const void *block);
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t plugin, void (*)(uint64_t, void *));
void qemu_plugin_register_vcpu_tb_exec_cb(void *block, void (*)(unsigned, void *), int, void *);
void qemu_plugin_register_vcpu_syscall_ret_cb(
    uint64_t plugin, void (*)(uint64_t, unsigned, int64_t, int64_t));

int qemu_plugin_version = PLUGIN_VERSION;
static _Atomic uint64_t executed;

static void on_block(unsigned cpu, void *length) { executed += (uintptr_t)length; }

static void on_translation(uint64_t plugin, void *block) {
    void *length = (void *)qemu_plugin_tb_n_insns(block);
    qemu_plugin_register_vcpu_tb_exec_cb(block, on_block, NO_REGISTERS, length);
}

static void on_system_call(uint64_t plugin, unsigned cpu, int64_t number, int64_t result) {
    if (number == GETPPID) fprintf(stderr, "instructions %" PRIu64 "\n", executed);
}

int qemu_plugin_install(uint64_t plugin, const void *info, int argc, char **argv) {
    qemu_plugin_register_vcpu_tb_trans_cb(plugin, on_translation);
    qemu_plugin_register_vcpu_syscall_ret_cb(plugin, on_system_call);
    return 0;
}
