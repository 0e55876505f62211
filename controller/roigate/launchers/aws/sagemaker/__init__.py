"""Jobs as executions of a SageMaker pipeline."""
