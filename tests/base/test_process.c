#include <criterion/criterion.h>
#include <signal.h>
#include <sys/time.h>

#include "base/process.h"

static void ignore_signal(int number) {
    (void)number;
}

Test(process, a_handled_signal_loses_none_of_the_output) {
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore_signal}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
    Buffer printed = {0};
    // Only spaces separate the command's words.
    int status = process_run("sh -c sleep\t0.05;echo\tlate", &printed, &(Error){0});
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    cr_assert_eq(status, 0);
    cr_assert_str_eq(buffer_string(&printed), "late\n");
    buffer_free(&printed);
}
