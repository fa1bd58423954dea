#include "common/sandbox.h"

#include <errno.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/arena.h"
#include "common/file.h"

#if defined(__x86_64__)
#define OWN_ARCHITECTURE AUDIT_ARCH_X86_64
#elif defined(__aarch64__)
#define OWN_ARCHITECTURE AUDIT_ARCH_AARCH64
#else
#define OWN_ARCHITECTURE 0
#endif

enum { FIRST_X32_CALL = 0x40000000 }; /* x32 has the architecture of x86-64, but numbers of its own */

/* Both architectures are little-endian, so this reads the low half of an argument. */
#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define RETURN(verdict) BPF_STMT(BPF_RET | BPF_K, verdict)
#define RETURN_IF(test, value, verdict) BPF_JUMP(BPF_JMP | (test) | BPF_K, value, 0, 1), RETURN(verdict)
#define RETURN_UNLESS(value, verdict) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 1, 0), RETURN(verdict)
#define SKIP_UNLESS(value, count) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, count)

#define ALLOW SECCOMP_RET_ALLOW
#define REFUSE (SECCOMP_RET_ERRNO | EPERM)
#define ABSENT (SECCOMP_RET_ERRNO | ENOSYS) /* which libraries know how to do without */

/* Unless told otherwise, kernels before 5.16 slow a filtered process with defences against speculation.
 * gVisor does not know that flag. */
static Status install(struct sock_fprog *program)
{
    long result = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
                          SECCOMP_FILTER_FLAG_TSYNC | SECCOMP_FILTER_FLAG_SPEC_ALLOW, program);
    if (result < 0 && errno == EINVAL)
        result = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, program);
    return result == 0 ? OK : status_from_errno(result < 0 ? errno : EBUSY, "cannot filter system calls");
}

static Status filter_calls(SandboxKind kind)
{
    unsigned local = kind == SANDBOX_LOCAL_SOCKETS ? ALLOW : REFUSE;
    struct sock_filter filter[] = {
        LOAD(arch),
        RETURN_UNLESS(OWN_ARCHITECTURE, ABSENT),
        LOAD(nr),
        RETURN_IF(BPF_JGE, FIRST_X32_CALL, ABSENT),

        /* Two other ways to come by a socket. */
        RETURN_IF(BPF_JEQ, SYS_io_uring_setup, ABSENT),
        RETURN_IF(BPF_JEQ, SYS_pidfd_getfd, ABSENT),

        /* It is by their group that the daemon knows its descendants, and ends them. */
        RETURN_IF(BPF_JEQ, SYS_setpgid, REFUSE),
        RETURN_IF(BPF_JEQ, SYS_setsid, REFUSE),

        SKIP_UNLESS(SYS_socketpair, 4),
        LOAD(args[0]),
        RETURN_IF(BPF_JEQ, AF_UNIX, ALLOW),
        RETURN(REFUSE),

        RETURN_UNLESS(SYS_socket, ALLOW),
        LOAD(args[0]),
        RETURN_IF(BPF_JEQ, AF_UNIX, local),
        RETURN_IF(BPF_JEQ, AF_NETLINK, local),
        RETURN(REFUSE),
    };
    return install(&(struct sock_fprog){COUNT_OF(filter), filter});
}

/* A kernel that has filters gets as far as finding that there is no program. */
Status sandbox_check(void)
{
    if (OWN_ARCHITECTURE &&
        syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, NULL) < 0 && errno == EFAULT)
        return OK;
    return status_error(STATUS_UNIMPLEMENTED,
                        "this system has no seccomp filters that we can use, so kernels and "
                        "the C compiler can reach the network");
}

Status sandbox_enter(SandboxKind kind)
{
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0)
        return status_from_errno(errno, "cannot give up new privileges");
    Status lack = sandbox_check();
    bool has_filters = !lack;
    status_free(lack);
    return has_filters ? filter_calls(kind) : OK;
}
