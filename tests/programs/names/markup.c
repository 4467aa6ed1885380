/* A program whose names and source look like markup: </li><img src=x onerror="alert(1)"> */
static volatile int sink;

void marked_up(void) __asm__("\"<img src=x onerror=alert(1)>&amp;\"");

__attribute__((noipa)) void marked_up(void) /* <script>alert(2)</script> */
{
    for (int i = 0; i < 100000; i++)
        sink++;
}

int main(void)
{
    marked_up();
    return 0;
}
