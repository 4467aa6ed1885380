/* A thermostat with a race. One interrupt adds readings to a window, and a task averages them. Now
 * and then another interrupt empties the window, just after the task has checked that it is not
 * empty. */
#include "kernel.h"

#define NVIC_ENABLE REGISTER(0xe000e100)
#define NVIC_PRIORITIES_8_TO_11 REGISTER(0xe000e408)
#define CCR REGISTER(0xe000ed14)
#define TIMER_CONTROL(timer) REGISTER(timer)
#define TIMER_RELOAD(timer) REGISTER((timer) + 8)
#define TIMER_CLEAR(timer) REGISTER((timer) + 12)

enum {
    SENSOR_TIMER = 0x40000000,      /* IRQ 8 */
    CALIBRATION_TIMER = 0x40001000, /* IRQ 9 */
    TRAP_DIVISION_BY_ZERO = 1 << 4,
    WINDOW_SIZE = 32,
    CHECKS_BEFORE_CALIBRATING = 12,
};

void Sensor_Handler(void);
void Calibration_Handler(void);

static const char product[] = "thermostat";
static volatile unsigned readings[WINDOW_SIZE], reading_count, heater, checksum;

static unsigned read_sensor(void)
{
    static unsigned noise;
    noise = noise * 1103515245 + 12345;
    return 200 + (noise >> 28);
}

void Sensor_Handler(void)
{
    TIMER_CLEAR(SENSOR_TIMER) = 1;
    unsigned reading = read_sensor();
    readings[reading % WINDOW_SIZE] = reading;
    if (reading_count < WINDOW_SIZE)
        reading_count++;
}

static unsigned hash_step(unsigned hash, unsigned value)
{
    return (hash ^ value) * 16777619;
}

static unsigned hash_readings(void)
{
    unsigned hash = (unsigned)product[checksum % sizeof product];
    for (unsigned i = 0; i < WINDOW_SIZE; i++)
        hash = hash_step(hash, readings[i]);
    return hash;
}

static void empty_window(void)
{
    reading_count = 0;
}

void Calibration_Handler(void)
{
    static unsigned checks;
    TIMER_CLEAR(CALIBRATION_TIMER) = 1;
    checksum = hash_readings();
    if (++checks >= CHECKS_BEFORE_CALIBRATING)
        empty_window();
}

static unsigned sum_readings(void)
{
    unsigned sum = 0;
    for (unsigned i = 0; i < WINDOW_SIZE; i++)
        sum += readings[i];
    return sum;
}

static unsigned average(void)
{
    if (!reading_count)
        return 0;
    unsigned sum = sum_readings();
    return sum / reading_count;
}

static void control_task(void)
{
    for (;;)
        heater = average() < 205;
}

static void display_task(void)
{
    for (;;) {
        checksum = hash_readings();
        task_sleep(3);
    }
}

static void watchdog_task(void)
{
    for (;;)
        task_sleep(5);
}

static void start_timer(uint32_t timer, uint32_t cycles)
{
    TIMER_RELOAD(timer) = cycles;
    TIMER_CONTROL(timer) = 9;
}

int main(void)
{
    CCR |= TRAP_DIVISION_BY_ZERO;
    NVIC_PRIORITIES_8_TO_11 = 0x8040; /* the sensor can interrupt the calibration */
    NVIC_ENABLE = 3 << 8;
    start_timer(SENSOR_TIMER, 1100);
    start_timer(CALIBRATION_TIMER, 7300);
    task_create(control_task);
    task_create(display_task);
    task_create(watchdog_task);
    kernel_start();
}
