#include "textflag.h"

#define SYS_read 0
#define SYS_close 3
#define SYS_clone 56
#define SYS_exit_group 231
#define SIGCHLD 17

// func forkBlocked(count, readEnd, writeEnd int) (children int, errno unix.Errno)
TEXT ·forkBlocked(SB), NOSPLIT, $0-40
	MOVQ readEnd+8(FP), R12
	MOVQ writeEnd+16(FP), R13
	XORQ BX, BX // children so far

next:
	XORQ AX, AX
	CMPQ BX, count+0(FP)
	JGE  done
	MOVQ $SIGCHLD, DI
	XORQ SI, SI
	MOVQ $SYS_clone, AX
	SYSCALL
	TESTQ AX, AX
	JEQ  child
	JMI  done
	INCQ BX
	JMP  next

done:
	NEGQ AX
	MOVQ BX, children+24(FP)
	MOVQ AX, errno+32(FP)
	RET

child:
	MOVQ R13, DI
	MOVQ $SYS_close, AX
	SYSCALL
	MOVQ R12, DI
	XORQ SI, SI // nothing is ever written to the pipe
	MOVQ $1, DX
	MOVQ $SYS_read, AX
	SYSCALL
	XORQ DI, DI
	MOVQ $SYS_exit_group, AX
	SYSCALL
	UNDEF
