# shellcheck shell=sh
# Copy to /etc/profile.d/ to put each job's energy and record into plain `sacct`.
export SACCT_FORMAT='JobID,JobName,Partition,State,Elapsed,ConsumedEnergy,SystemComment%-100'
