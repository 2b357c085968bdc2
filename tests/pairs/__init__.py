def within(tolerance):
    """Let a case's floats differ by this share of an array's largest value."""

    def mark(case):
        case.tolerance = tolerance
        return case

    return mark
