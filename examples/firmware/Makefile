# Firmware for QEMU's mps2-an385, a Cortex-M3. It needs the package gcc-arm-none-eabi.
CC = arm-none-eabi-gcc
CFLAGS = -Og -g -Wall
SOURCES = start.S kernel.c main.c

firmware.elf: $(SOURCES) kernel.h board.ld
	$(CC) -mcpu=cortex-m3 -mthumb -ffreestanding -nostdlib $(CFLAGS) -T $(filter %.ld,$^) -o $@ $(filter %.S %.c,$^)
