//! Finds and reads a node's energy sensors.
