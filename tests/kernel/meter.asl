/* A firmware's power meter, for Linux's acpi_power_meter driver. */
DefinitionBlock ("", "SSDT", 2, "RATIO", "METER", 1)
{
    Device (\_SB.PMTR)
    {
        Name (_HID, "ACPI000D")

        /* The test sets the draw, in tens of watts, in the scratch register of the second serial port. */
        OperationRegion (PORT, SystemIO, 0x2FF, 1)
        Field (PORT, ByteAcc, NoLock, Preserve) { DRAW, 8 }

        Name (_PMC, Package ()
        {
            1,          /* It measures, */
            0, 0,       /* in milliwatts, the input, */
            100000,     /* with an accuracy of 100%, */
            100,        /* every 100 ms, */
            1000, 1000, /* as an average over 1 s. */
            0xFFFFFFFF, 0, 0, 0, /* It has no hysteresis that is known, and no cap. */
            "Stand-in", "1", "slurm-ratio"
        })
        Name (_PMD, Package () { \_SB })
        Method (_GAI) { Return (1000) }
        Method (_PMM) { Return (DRAW * 10000) }
    }
}
