name: frappe-NFM
data: {train: train.csv.gz, validation: validation.csv.gz, test: test.csv.gz, label: label}
fields:
  user: &token {kind: categorical, min_count: 1}
  item: *token
  daytime: *token
  weekday: *token
  isweekend: *token
  homework: *token
  cost: *token
  weather: *token
  country: *token
  city: *token
model: {preset: NFM, embedding_dim: 10, dropout: 0.2, batch_norm: true}
train: {optimizer: adam, learning_rate: 0.015, l2: 0.0006, averaging: 0.9, monitor: auc, epochs: 35, oov_rate: 0}
