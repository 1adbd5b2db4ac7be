#include "schedule.h"

enum { KEPT_FOR_MUTES = 64 };

void oto_schedule_init(oto_schedule *schedule) {
    oto_ring_init(&schedule->sent, schedule->sent_items, sizeof(oto_command), OTO_MAX_COMMANDS);
    oto_ring_init(&schedule->applied, schedule->applied_items, sizeof(oto_command),
                  OTO_MAX_COMMANDS);
}

static bool mutes(const oto_command *command) {
    return command->kind == OTO_SET_MUTE && command->value != 0;
}

bool oto_schedule_send(oto_schedule *schedule, const oto_command *commands, int count) {
    const bool urgent = count > 0 && mutes(commands) && commands->sample == 0;
    if (count < 0 || schedule->outstanding + count > OTO_MAX_COMMANDS - !urgent * KEPT_FOR_MUTES)
        return false;
    schedule->outstanding += count;
    return oto_ring_write(&schedule->sent, commands, (size_t)count);
}

bool oto_schedule_receive(oto_schedule *schedule, oto_command *command) {
    if (!oto_ring_peek(&schedule->applied, command, 1))
        return false;
    oto_ring_drop(&schedule->applied, 1);
    schedule->outstanding--;
    return true;
}

void oto_schedule_done(oto_schedule *schedule, const oto_command *command) {
    oto_ring_write(&schedule->applied, command, 1);
}

static oto_command take_out(oto_schedule *schedule, int index) {
    oto_command *place = schedule->waiting + index, command = *place;
    memmove(place, place + 1, (size_t)(--schedule->waiting_count - index) * sizeof *place);
    return command;
}

static void withdraw(oto_schedule *schedule, int64_t id, int64_t now) {
    for (int index = 0; index < schedule->waiting_count; index++)
        if (schedule->waiting[index].id == id && schedule->waiting[index].sample >= now) {
            oto_command command = take_out(schedule, index);
            command.sample = -1;
            oto_schedule_done(schedule, &command);
        }
}

static void insert(oto_schedule *schedule, oto_command command, int64_t now) {
    const int64_t hop_start = (command.sample + OTO_HOP - 1) / OTO_HOP * OTO_HOP;
    command.sample = hop_start > now ? hop_start : now;
    int index = schedule->waiting_count++;
    for (; index > 0 && schedule->waiting[index - 1].sample > command.sample; index--)
        schedule->waiting[index] = schedule->waiting[index - 1];
    schedule->waiting[index] = command;
}

static bool passes_a_hold(const oto_command *command) {
    return command->kind == OTO_SET_MUTE || command->kind == OTO_MARK ||
           command->kind == OTO_READ_STATUS;
}

bool oto_schedule_next(oto_schedule *schedule, int64_t now, oto_command *command) {
    while (oto_ring_count(&schedule->sent) && oto_ring_peek(&schedule->sent, command, 1)) {
        oto_ring_drop(&schedule->sent, 1);
        if (command->kind == OTO_WITHDRAW)
            withdraw(schedule, (int64_t)command->value, now);
        insert(schedule, *command, now);
    }
    for (int index = 0; index < schedule->waiting_count; index++) {
        if (schedule->waiting[index].sample > now)
            break;
        if (now < schedule->held_until && !passes_a_hold(&schedule->waiting[index]))
            continue;
        *command = take_out(schedule, index);
        command->sample = now;
        if (command->hold)
            schedule->held_until = now + command->hold;
        /* A mute also ends the probes that it overtakes. */
        for (oto_command *held = schedule->waiting; held < schedule->waiting + index; held++)
            if (mutes(command) && held->kind == OTO_PLAY && held->ear == command->ear)
                held->value = 0;
        return true;
    }
    return false;
}
