"""What users define: tools, agents and the app. This code runs only in activities."""
