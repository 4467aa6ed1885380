/* hold ELF: stands in for the traced program. It maps the file's first segment where it was linked,
 * and reads the FIFO "running" to its end. Build it as a PIE, to leave that address free. */
#include <elf.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    struct {
        Elf64_Ehdr header;
        Elf64_Phdr segment;
    } front;
    int file = argc == 2 ? open(argv[1], O_RDONLY) : -1;
    if (file < 0 || read(file, &front, sizeof front) != sizeof front ||
        mmap((void *)front.segment.p_vaddr, front.segment.p_filesz, PROT_READ | PROT_EXEC,
             MAP_PRIVATE | MAP_FIXED_NOREPLACE, file, (off_t)front.segment.p_offset) == MAP_FAILED)
        return 1;
    int running = open("running", O_RDONLY);
    return running < 0 || read(running, &front, 1) != 0;
}
