"""What Chen, Wang and Liu print in their Tables 1 and 2."""

# By η: the baseline's accuracy and recourse fraction, then the recourse classifier's, in percent.
TABLE_1 = {
    0: (50.75, 1.87, 68.10, 48.25),
    1: (57.42, 11.10, 68.19, 32.83),
    10: (55.23, 7.23, 66.77, 55.56),
    100: (70.2, 39.77, 70.1, 39.91),
    1000: (70.2, 39.77, 70.21, 39.77),
}
# By feature: its role, the person's value, and where the paper moves it with η = 0 and η = 100.
TABLE_2 = {
    "EducationLevel": ("improvable", 3, 2, 3),
    "TotalOverdueCounts": ("improvable", 1, 1, 1),
    "TotalMonthsOverdue": ("improvable", 1, 1, 0),
    "MaxBillAmountOverLast6Months": ("manipulable", 0, 0, 0),
    "MaxPaymentAmountOverLast6Months": ("manipulable", 0, 0, 0),
    "MonthsWithZeroBalanceOverLast6Months": ("manipulable", 0, 0, 0),
    "MonthsWithLowSpendingOverLast6Months": ("manipulable", 6, 5, 6),
    "MonthsWithHighSpendingOverLast6Months": ("manipulable", 0, 0, 0),
    "MostRecentBillAmount": ("manipulable", 0, 0, 0),
    "MostRecentPaymentAmount": ("manipulable", 0, 0, 0),
}
TABLE_2_ETAS = (0, 100)
