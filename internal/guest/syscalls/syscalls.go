// Package syscalls lists the system calls that a class allows. `confine` starts from the same list, and narrows it.
package syscalls

import (
	"embed"
	"slices"
	"strings"
)

// Source is part of the guest's fingerprint.
//
//go:embed syscalls.go
var Source embed.FS

// Ordinary returns the calls that are allowed whatever their arguments, sorted.
func Ordinary() []string { return slices.Sorted(strings.FieldsSeq(strings.Join(ordinary, " "))) }

// NamespaceCloneFlags are the CLONE_NEW* bits of clone's first argument.
const NamespaceCloneFlags = 0x7e020000

// ordinary is what ordinary 64-bit programs need. It is our own list because moby's profile can only be built
// on Linux and depends on the running kernel, while a class must give the same spec everywhere. A test keeps it
// within what moby allows.
var ordinary = []string{
	// Files and folders.
	`open openat openat2 creat close close_range dup dup2 dup3 fcntl flock ioctl lseek truncate ftruncate fallocate
	 stat lstat fstat newfstatat statx statfs fstatfs access faccessat faccessat2 getdents getdents64 getcwd chdir
	 fchdir mkdir mkdirat rmdir mknod mknodat link linkat symlink symlinkat readlink readlinkat unlink unlinkat
	 rename renameat renameat2 umask chmod fchmod fchmodat fchmodat2 chown lchown fchown fchownat utime utimes
	 futimesat utimensat getxattr lgetxattr fgetxattr setxattr lsetxattr fsetxattr listxattr llistxattr flistxattr
	 removexattr lremovexattr fremovexattr`,
	// Moving data.
	`read readv pread64 preadv preadv2 write writev pwrite64 pwritev pwritev2 sendfile splice tee copy_file_range
	 fsync fdatasync sync syncfs sync_file_range fadvise64 readahead pipe pipe2
	 io_setup io_submit io_getevents io_pgetevents io_cancel io_destroy`,
	// Waiting for events.
	`select pselect6 poll ppoll epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait epoll_pwait2 eventfd
	 eventfd2 inotify_init inotify_init1 inotify_add_watch inotify_rm_watch futex futex_waitv get_robust_list
	 set_robust_list`,
	// Memory.
	`brk mmap mremap munmap mprotect madvise mincore msync mlock mlock2 mlockall munlock munlockall membarrier
	 memfd_create mseal map_shadow_stack pkey_alloc pkey_free pkey_mprotect`,
	// Processes and threads.
	`fork vfork execve execveat exit exit_group wait4 waitid getpid getppid gettid set_tid_address rseq arch_prctl
	 prctl getpgid setpgid getpgrp getsid setsid pidfd_open getrlimit setrlimit prlimit64 getrusage times uname
	 sysinfo getrandom`,
	// Scheduling.
	`sched_yield getcpu sched_getaffinity sched_setaffinity sched_getattr sched_setattr sched_getparam sched_setparam
	 sched_getscheduler sched_setscheduler sched_get_priority_min sched_get_priority_max sched_rr_get_interval
	 getpriority setpriority ioprio_get ioprio_set`,
	// Credentials. The kernel refuses a change that needs a capability.
	`getuid geteuid getresuid getgid getegid getresgid getgroups setuid setreuid setresuid setfsuid
	 setgid setregid setresgid setfsgid setgroups capget capset`,
	// Giving up more rights.
	`seccomp landlock_create_ruleset landlock_add_rule landlock_restrict_self`,
	// Signals.
	`kill tkill tgkill pidfd_send_signal pause rt_sigaction rt_sigprocmask rt_sigpending rt_sigsuspend rt_sigtimedwait
	 rt_sigqueueinfo rt_tgsigqueueinfo rt_sigreturn sigaltstack signalfd signalfd4 restart_syscall`,
	// Time.
	`time gettimeofday clock_gettime clock_getres nanosleep clock_nanosleep alarm getitimer setitimer timer_create
	 timer_settime timer_gettime timer_getoverrun timer_delete timerfd_create timerfd_settime timerfd_gettime`,
	// Sockets that already exist. Making one has rules of its own.
	`socketpair bind listen accept accept4 connect shutdown getsockname getpeername getsockopt setsockopt
	 sendto sendmsg sendmmsg recvfrom recvmsg recvmmsg`,
	// System V and POSIX IPC, inside the task's own namespace.
	`shmget shmat shmdt shmctl semget semop semtimedop semctl msgget msgsnd msgrcv msgctl
	 mq_open mq_unlink mq_timedsend mq_timedreceive mq_notify mq_getsetattr`,
}
