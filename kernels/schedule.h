/* Commands on their way from the control thread, in the order of their times, and back. */
#pragma once
#include "dsp/ring.h"

typedef struct {
    oto_ring sent, applied;
    oto_command sent_items[OTO_MAX_COMMANDS], applied_items[OTO_MAX_COMMANDS];
    int outstanding; /* the control thread's count, which keeps the rest from overflowing */

    oto_command waiting[OTO_MAX_COMMANDS];
    int waiting_count;
    int64_t held_until;
} oto_schedule;

void oto_schedule_init(oto_schedule *schedule);

/* For the control thread. */
bool oto_schedule_send(oto_schedule *schedule, const oto_command *commands, int count);
bool oto_schedule_receive(oto_schedule *schedule, oto_command *command);

/* For the audio thread, between hops: take each command that is due, apply it, and hand it back. */
bool oto_schedule_next(oto_schedule *schedule, int64_t now, oto_command *command);
void oto_schedule_done(oto_schedule *schedule, const oto_command *command);
