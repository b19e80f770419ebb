#include "textflag.h"

#define SYS_close 57
#define SYS_read 63
#define SYS_exit_group 94
#define SYS_clone 220
#define SIGCHLD 17

// func forkBlocked(count, readEnd, writeEnd int, buffer *byte) (children int, errno unix.Errno)
TEXT ·forkBlocked(SB), NOSPLIT, $0-48
	MOVD count+0(FP), R10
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
	MOVD R9, children+32(FP)
	MOVD R0, errno+40(FP)
	RET

child:
	MOVD writeEnd+16(FP), R0
	MOVD $SYS_close, R8
	SVC
	MOVD readEnd+8(FP), R0
	MOVD buffer+24(FP), R1
	MOVD $1, R2
	MOVD $SYS_read, R8
	SVC
	MOVD ZR, R0
	MOVD $SYS_exit_group, R8
	SVC
	UNDEF
