#include "textflag.h"

#define SYS_clone 56
#define SYS_exit_group 231
#define SYS32_mkdir 39
#define SIGCHLD 17

// func forkMkdir32(path uint32) (child int)
TEXT ·forkMkdir32(SB), NOSPLIT, $0-16
	MOVQ $SIGCHLD, DI
	XORQ SI, SI
	MOVQ $SYS_clone, AX
	SYSCALL
	TESTQ AX, AX
	JEQ  inChild
	MOVQ AX, child+8(FP)
	RET

inChild:
	MOVL $SYS32_mkdir, AX
	MOVL path+0(FP), BX
	MOVL $0700, CX
	INT  $0x80
	XORQ DI, DI
	MOVQ $SYS_exit_group, AX
	SYSCALL
	UNDEF
