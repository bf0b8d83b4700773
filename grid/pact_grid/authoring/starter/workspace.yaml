# yaml-language-server: $schema=.schemas/workspace.schema.json
$head

# To compare models, list them in `matrix: {models: [smollm2-135m, smollm2-360m]}`.
# Models of your own go under `models: {catalog: …}`.
