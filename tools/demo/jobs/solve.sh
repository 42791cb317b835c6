#!/bin/sh
# Stands for a solver that mostly waits for memory: only a fifth of its time follows the CPU's clock.
cpufreq=/sys/devices/system/cpu/cpu0/cpufreq
sleep "$(cat $cpufreq/cpuinfo_max_freq $cpufreq/scaling_max_freq | paste -s | awk '{ print 2.4 + 0.6 * $1 / $2 }')"
