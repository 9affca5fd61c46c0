// Preloaded into a benchmark, this makes the processor seem to lack AVX-512, AMX and VNNI. ONNX
// Runtime has no setting for that. Linux is asked to trap this process's CPUID instructions, and
// their answers are edited.
#include <asm/prctl.h>
#include <cpuid.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstring>

namespace {

bool allow_cpuid(bool is_allowed) {
  return syscall(SYS_arch_prctl, ARCH_SET_CPUID, is_allowed) == 0;
}

void answer_cpuid(int /*signal*/, siginfo_t* /*details*/, void* context) {
  greg_t* const registers = static_cast<ucontext_t*>(context)->uc_mcontext.gregs;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  if (std::memcmp(reinterpret_cast<const void*>(registers[REG_RIP]), "\x0f\xa2", 2) != 0) {
    std::signal(SIGSEGV, SIG_DFL);
    return;
  }
  const auto leaf = static_cast<unsigned>(registers[REG_RAX]);
  const auto subleaf = static_cast<unsigned>(registers[REG_RCX]);
  unsigned eax = 0;
  unsigned ebx = 0;
  unsigned ecx = 0;
  unsigned edx = 0;
  allow_cpuid(true);
  __cpuid_count(leaf, subleaf, eax, ebx, ecx, edx);
  allow_cpuid(false);
  if (leaf == 7 && subleaf == 0) {
    ebx &= ~0xDC230000;  // AVX-512 F, DQ, IFMA, PF, ER, CD, BW and VL.
    ecx &= ~0x00005842;  // Its VBMI, VBMI2, VNNI, BITALG and VPOPCNTDQ.
    edx &= ~0x03C0010C;  // The rest of it, and AMX.
  } else if (leaf == 7 && subleaf == 1) {
    eax &= ~0x00000030;  // AVX-VNNI, and AVX-512 BF16.
    edx = 0;             // Later kinds of VNNI, and AVX10.
  }
  registers[REG_RAX] = eax;
  registers[REG_RBX] = ebx;
  registers[REG_RCX] = ecx;
  registers[REG_RDX] = edx;
  registers[REG_RIP] += 2;
}

[[gnu::constructor]] void trap_cpuid() {
  struct sigaction action{};
  action.sa_sigaction = answer_cpuid;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGSEGV, &action, nullptr);
  if (allow_cpuid(false)) return;
  std::fputs("This processor cannot trap CPUID, so AVX-512 cannot be hidden.\n", stderr);
  _exit(1);
}

}  // namespace
