# Rows with missing values.
