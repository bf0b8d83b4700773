"""The report as one HTML file. Users' text travels as JSON, and the page's script only ever sets it as text."""
