/* The vector table, and what C cannot say. */
    .syntax unified
    .thumb
    .cfi_sections .debug_frame

    .macro function name
    .global \name
    .type \name, %function
\name:
    .cfi_startproc
    .endm

    .macro end name
    .cfi_endproc
    .size \name, . - \name
    nop /* the debug information of some assemblers runs a byte past the end */
    .endm

    .section .vectors, "a"
    .word stack_top, Reset_Handler, 0, HardFault_Handler
    .fill 10, 4, 0
    .word PendSV_Handler, SysTick_Handler
    .fill 8, 4, 0
    .word Sensor_Handler, Calibration_Handler

    .text
function Reset_Handler
    .cfi_undefined lr
    bl main
    b .
end Reset_Handler

function HardFault_Handler
    b .
end HardFault_Handler

/* Saves the task that was running, if there was one, and returns into the next. */
function PendSV_Handler
    push {r0, lr}
    .cfi_def_cfa_offset 8
    .cfi_offset lr, -4
    mrs r0, psp
    cbz r0, 1f
    stmdb r0!, {r4-r11}
1:  bl switch_task
    ldmia r0!, {r4-r11}
    msr psp, r0
    pop {r0, lr}
    .cfi_def_cfa_offset 0
    .cfi_restore lr
    orr lr, lr, #4
    bx lr
end PendSV_Handler
