#include "textflag.h"

#define SYS_close 57
#define SYS_read 63
#define SYS_exit_group 94
#define SYS_clone 220
#define SIGCHLD 17

// func forkBlocked(count, readEnd, writeEnd int) (children int, errno unix.Errno)
TEXT ·forkBlocked(SB), NOSPLIT, $0-40
	MOVD count+0(FP), R10
	MOVD readEnd+8(FP), R11
	MOVD writeEnd+16(FP), R12
	MOVD ZR, R9 // children so far

next:
	MOVD ZR, R0
	CMP  R10, R9
	BGE  done
	MOVD $SIGCHLD, R0
	MOVD ZR, R1
	MOVD $SYS_clone, R8
	SVC
	CMP  $0, R0
	BEQ  child
	BLT  done
	ADD  $1, R9
	B    next

done:
	NEG  R0, R0
	MOVD R9, children+24(FP)
	MOVD R0, errno+32(FP)
	RET

child:
	MOVD R12, R0
	MOVD $SYS_close, R8
	SVC
	MOVD R11, R0
	MOVD ZR, R1 // nothing is ever written to the pipe
	MOVD $1, R2
	MOVD $SYS_read, R8
	SVC
	MOVD ZR, R0
	MOVD $SYS_exit_group, R8
	SVC
	UNDEF
