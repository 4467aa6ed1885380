MEMORY
{
    FLASH (rx) : ORIGIN = 0x00000000, LENGTH = 256K
    RAM (rw) : ORIGIN = 0x20000000, LENGTH = 64K
}

ENTRY(Reset_Handler)

/* QEMU starts with RAM zeroed, and the firmware has no other initial values. */
SECTIONS
{
    .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) } > FLASH
    .bss : { *(.bss*) } > RAM
    stack_top = ORIGIN(RAM) + LENGTH(RAM);
}
