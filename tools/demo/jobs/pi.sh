#!/bin/sh
# Estimates pi from random points, then reports how much work that was and how close it came.
millions=6
accuracy=$(awk -v points=${millions}e6 'BEGIN {
    for (i = 0; i < points; i++) inside += rand() ^ 2 + rand() ^ 2 < 1
    error = 4 * inside / points / atan2(0, -1) - 1
    printf "%.4f", 1 - (error < 0 ? -error : error)
}')
sratio tag "acc:$accuracy" "work:${millions}Mpoints"
